# docs/configuration.md explains the keys, and `python -m benchmarks.portfolio` chose the main models.
# A time budget trains them in order, so those with the most gain for their time come first.
# Of several targets, each gets the models that add most.

tfidf:
  _target_: foldstack.learners.text_linear.TextLinear
  when: {text: [1, 1], ranking: [0, 0], forecast: [0, 0]}
  params: {}
lightgbm_text:
  _target_: &lightgbm foldstack.learners.lightgbm.LightGBM
  fold_steps:
    text_estimate: {_target_: foldstack.fold_steps.text_estimate.TextEstimate}
  when: {text: [1, 1], ranking: [0, 0], forecast: [0, 0]}
  params: {}
  vary: &lightgbm_ranges
    num_leaves: {low: 4, high: 128, log: true}
    min_data_in_leaf: {low: 3, high: 100, log: true}
    feature_fraction: {low: 0.15, high: 0.9, log: true}
    lambda_l2: {low: 0.1, high: 50.0, log: true}
    extra_trees: [false, false, true]

# Many classes multiply the cost of every tree, so they start without generated features.
mlp_classes:
  _target_: &mlp foldstack.learners.mlp.MLP
  when: &many_classes {classes: [3, null]}
  share: 0.23
  refit: true
  params: {}
  vary: &mlp_ranges
    hidden: [[128, 64], [256, 128], [256, 256, 128], [512, 256]]
    dropout: [0.0, 0.05, 0.15, 0.3]
    bins: [0, 4, 8, 16]
    weight_decay: {low: 0.01, high: 0.3, log: true}
    learning_rate: {low: 0.0015, high: 0.005, log: true}
lightgbm_classes:
  _target_: *lightgbm
  when: *many_classes
  share: 0.4
  refit: true
  params: {}
  vary: *lightgbm_ranges

lightgbm_generated:
  _target_: *lightgbm
  fold_steps: &generated
    generated: {_target_: foldstack.fold_steps.generated.Generated}
  when: &one_output {ranking: [0, 0], classes: [0, 2], forecast: [0, 0]}
  share: 0.35
  refit: true
  params: {}
  vary: *lightgbm_ranges
linear:
  _target_: &linear foldstack.learners.linear.Linear
  fold_steps: *generated
  when: *one_output
  share: 0.15
  max_targets: 20
  hurry_beyond: 3e7
  refit: true
  params: {}
mlp:
  _target_: *mlp
  fold_steps: *generated
  when: {<<: *one_output, rarest_share: [0.01, null]}
  share: 0.3
  max_targets: 20
  scale: metric
  refit: true
  params: {bins: 8}
  vary: *mlp_ranges
kernel_ridge:
  _target_: &kernel_ridge foldstack.learners.kernel_ridge.KernelRidge
  when: &no_rare_class {ranking: [0, 0], forecast: [0, 0], rarest_share: [0.002, null], rows: [null, 300000]}
  spare_beyond: 7
  max_targets: 2
  refit: true
  params: {}
  vary: &kernel_ranges
    bins: [0, 4, 8, 16]
    steps: {low: 60, high: 700, log: true}
    shrinkage: {low: 0.05, high: 8.0, log: true}
    neighbours: [2000, 3000]
xgboost:
  _target_: &xgboost foldstack.learners.xgboost.XGBoost
  when: &plain {ranking: [0, 0], forecast: [0, 0]}
  share: 0.3
  spare_beyond: 10
  hurry_beyond: 5e6
  max_targets: 20
  refit: true
  params: {n_estimators: 600}

mlp_likeness:
  _target_: *mlp
  fold_steps: &likeness
    likeness: {_target_: foldstack.fold_steps.likeness.Likeness}
  when: *many_classes
  share: 0.25
  max_targets: 2
  refit: true
  params: {}
  vary: *mlp_ranges
extra_trees_likeness:
  _target_: *lightgbm
  fold_steps: *likeness
  when: *many_classes
  share: 0.6
  max_targets: 2
  refit: true
  params: &extra_trees
    {extra_trees: true, num_leaves: 64, min_data_in_leaf: 10, feature_fraction: 0.5}
catboost_classes:
  _target_: &catboost foldstack.learners.catboost.CatBoost
  when: *many_classes
  spare_beyond: 3
  max_targets: 2
  refit: true
  params: &short_catboost {one_hot_max_size: 32, iterations: 800}

# Huber loss is squared within about 10% of the target, where that learns faster than absolute error.
lightgbm_huber:
  _target_: *lightgbm
  fold_steps: *generated
  when: {absolute_error: [1, 1], quantile: [0.5, 0.5], skew: [2, null], forecast: [0, 0]}
  hurry_beyond: 5e6
  max_targets: 2
  params: {objective: huber, alpha: 0.12, metric: l1}
# Under MAPE the others fit logarithms, which count a small outlier for too little.
lightgbm_weighted:
  _target_: *lightgbm
  when: {percentage_error: [1, 1], forecast: [0, 0]}
  loss: mape
  hurry_beyond: 5e6
  params: {num_leaves: 20, learning_rate: 0.12}
forest:
  _target_: &forest foldstack.learners.extra_trees.ExtraTrees
  when: {<<: *plain, rows: [null, 300000]}
  share: 0.2
  spare_beyond: 3
  max_targets: 2
  params: {}
  vary: &forest_ranges
    max_features: {low: 0.15, high: 1.0, log: true}
    min_samples_leaf: [1, 1, 3, 8]
catboost:
  _target_: *catboost
  when: *one_output
  fold_steps: *generated
  share: 0.4
  hurry_beyond: 5e6
  max_targets: 2
  refit: true
  params: *short_catboost

# A small table has time for these too.
tabm_generated:
  _target_: &tabm foldstack.learners.tabm.TabM
  fold_steps: *generated
  when: *no_rare_class
  spare_beyond: 1.7
  max_targets: 2
  refit: true
  params: {}
  vary: &tabm_ranges
    hidden: [[128, 128], [128, 128, 128], [192, 192, 192]]
    frequency_scale: {low: 0.15, high: 2.0, log: true}
    bins: [0, 0, 8]
    dropout: [0.0, 0.0, 0.1]
    weight_decay: {low: 0.02, high: 0.2, log: true}
    max_steps: [8000]
kernel_ridge_generated:
  _target_: *kernel_ridge
  fold_steps: *generated
  when: *no_rare_class
  spare_beyond: 2
  max_targets: 2
  refit: true
  params: {bins: 0}
  vary: *kernel_ranges
lightgbm_kernel:
  _target_: *lightgbm
  fold_steps: &kernel
    kernel: {_target_: foldstack.fold_steps.kernel_estimate.KernelEstimate}
  when: *no_rare_class
  spare_beyond: 1.8
  max_targets: 2
  refit: true
  params: {}
  vary: *lightgbm_ranges
linear_kernel:
  _target_: *linear
  fold_steps: {<<: [*generated, *kernel]}
  when: *no_rare_class
  spare_beyond: 2.2
  max_targets: 2
  refit: true
  params: {}

# TabM's steps cost much the same on any table, so on a large one they are a small part of the run.
tabm_large:
  _target_: *tabm
  fold_steps: *generated
  when: {<<: *no_rare_class, cells: [2e5, null]}
  spare_beyond: 4.6
  max_targets: 2
  seed: 2
  refit: true
  params: {}

# A forecast's models correct its linear estimate, which alone can carry a level or a trend on.
# The first is so strongly penalised that it gives the estimate itself.
linear_forecast:
  _target_: *linear
  <<: &corrects {when: {forecast: [1, 1]}, margin: forecast_estimate}
  params: {C: 1e-9}
lightgbm_forecast:
  _target_: *lightgbm
  <<: *corrects
  hurry: 3
  params: {}
  vary: *lightgbm_ranges
mlp_forecast:
  _target_: *mlp
  <<: *corrects
  hurry: 3
  params: {bins: 8}
  vary: *mlp_ranges
extra_trees_forecast:
  _target_: *lightgbm
  <<: *corrects
  hurry: 3
  max_targets: 2
  params: *extra_trees
# This one errs in other ways. Its rounds are limited, as it could go on learning each series' level.
lightgbm_without_lags:
  _target_: *lightgbm
  fold_steps: {forecast: null}
  when: {forecast: [1, 1]}
  hurry: 3
  params: {num_iterations: 600}

lightgbm_ranker:
  _target_: *lightgbm
  when: {ranking: [1, 1]}
  params: {}
  vary: *lightgbm_ranges
# These two take three to five times as long as LightGBM to rank.
xgboost_ranker:
  _target_: *xgboost
  when: {ranking: [1, 1]}
  share: 0.5
  hurry: 3
  params: {}
catboost_ranker:
  _target_: *catboost
  when: {ranking: [1, 1]}
  share: 0.9
  hurry: 4
  params: {}

# Spare models are trained only by preset=best, or when a time budget has time left.
tabicl:
  _target_: foldstack.learners.tabicl.TabICL
  when: {<<: *plain, rows: [null, 10000], width: [null, 200]}
  needs: tabicl
  spare: true
  share: 0.7
  params: {}
tabm:
  _target_: *tabm
  when: *no_rare_class
  spare: true
  share: 0.6
  seed: 1
  refit: true
  params: {hidden: [128, 128, 128], frequency_scale: 1.0, max_steps: 12000}
  vary: *tabm_ranges
kernel_ridge_long:
  _target_: *kernel_ridge
  when: *no_rare_class
  spare: true
  share: 0.6
  seed: 1
  refit: true
  params: {steps: 600}
lightgbm:
  _target_: *lightgbm
  when: *one_output
  spare: true
  seed: 3
  refit: true
  params: {}
  vary: *lightgbm_ranges
extra_trees:
  _target_: *lightgbm
  fold_steps: *generated
  when: *one_output
  spare: true
  refit: true
  params: *extra_trees
forest_generated:
  _target_: *forest
  fold_steps: *generated
  when: {<<: *plain, rows: [null, 300000]}
  spare: true
  params: {}
  vary: *forest_ranges
forest_kernel:
  _target_: *forest
  fold_steps: *kernel
  when: *no_rare_class
  spare: true
  params: {}
mlp_classes_generated:
  _target_: *mlp
  fold_steps: *generated
  when: *many_classes
  spare: true
  refit: true
  params: {bins: 8}
  vary: *mlp_ranges
lightgbm_classes_generated:
  _target_: *lightgbm
  fold_steps: *generated
  when: *many_classes
  spare: true
  refit: true
  params: {num_leaves: 24}
mlp_raw:
  _target_: *mlp
  when: {classes: [0, 2], width: [null, 200], forecast: [0, 0]}
  spare: true
  seed: 3
  refit: true
  params: {bins: 16, hidden: [256, 128]}
  vary: *mlp_ranges
mlp_wide:
  _target_: *mlp
  fold_steps: *generated
  when: {width: [null, 200], forecast: [0, 0]}
  spare: true
  seed: 1
  refit: true
  params: {hidden: [512, 256], weight_decay: 0.2}
catboost_raw:
  _target_: *catboost
  when: {forecast: [0, 0]}
  spare: true
  refit: true
  params: {one_hot_max_size: 32}
  vary: &catboost_ranges
    depth: {low: 3, high: 8}
    l2_leaf_reg: {low: 1.0, high: 30.0, log: true}
    random_strength: {low: 0.2, high: 5.0, log: true}
catboost_deep:
  _target_: *catboost
  fold_steps: *generated
  when: {classes: [0, 2], width: [null, 200], forecast: [0, 0]}
  spare: true
  seed: 1
  refit: true
  params: {depth: 8}
catboost_categories:
  _target_: *catboost
  when: {<<: *one_output, most_levels: [33, null], width: [null, 60]}
  spare: true
  share: 0.25
  params: {max_ctr_complexity: 2, iterations: 800}
lightgbm_shallow:
  _target_: *lightgbm
  when: {classes: [0, 2], forecast: [0, 0]}
  spare: true
  refit: true
  params: {num_leaves: 5}
lightgbm_likeness:
  _target_: *lightgbm
  fold_steps: {<<: [*generated, *likeness]}
  when: {classes: [0, 2], rows: [null, 300000], forecast: [0, 0]}
  spare: true
  seed: 1
  params: {}
extra_trees_raw:
  _target_: *lightgbm
  when: {forecast: [0, 0]}
  spare: true
  refit: true
  params: *extra_trees
lightgbm_deep:
  _target_: *lightgbm
  fold_steps: *generated
  when: {rows: [10000, null], forecast: [0, 0]}
  spare: true
  seed: 2
  params: {num_leaves: 160, min_data_in_leaf: 20, feature_fraction: 0.4, lambda_l2: 20}
lightgbm_more_generated:
  _target_: *lightgbm
  fold_steps:
    generated: {_target_: foldstack.fold_steps.generated.Generated, formulas: 80, encodings: 150}
  when: {<<: *one_output, rows: [2000, 300000]}
  spare: true
  seed: 4
  refit: true
  params: {}
  vary: *lightgbm_ranges
xgboost_generated:
  _target_: *xgboost
  fold_steps: *generated
  when: {width: [null, 200], forecast: [0, 0]}
  spare: true
  refit: true
  params: {colsample_bynode: 0.5}
  vary:
    max_depth: {low: 2, high: 9}
    min_child_weight: {low: 0.3, high: 20.0, log: true}
    reg_lambda: {low: 0.3, high: 30.0, log: true}
additive:
  _target_: *linear
  when: {forecast: [0, 0]}
  spare: true
  refit: true
  params: {bins: 8}
linear_raw:
  _target_: *linear
  when: {forecast: [0, 0]}
  spare: true
  params: {}
catboost_forecast:
  _target_: *catboost
  <<: *corrects
  spare: true
  hurry: 2
  params: {}
xgboost_forecast:
  _target_: *xgboost
  <<: *corrects
  spare: true
  hurry: 2
  params: {}
lightgbm_lags:
  _target_: *lightgbm
  when: {forecast: [1, 1]}
  spare: true
  hurry: 3
  params: {num_iterations: 1000}
