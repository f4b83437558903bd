# A time budget trains these models in order, so those with the most gain for their time come first.
# docs/configuration.md explains the keys. Of several targets, each gets the models that add most.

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

# Many classes multiply the cost of every tree, and generated features add little to them.
mlp_classes:
  _target_: &mlp foldstack.learners.mlp.MLP
  when: {classes: [3, null]}
  share: 0.23
  params: {}
lightgbm_classes:
  _target_: *lightgbm
  when: {classes: [3, null]}
  share: 0.4
  params: {}

lightgbm_generated:
  _target_: *lightgbm
  fold_steps: &generated
    generated: {_target_: foldstack.fold_steps.generated.Generated}
  when: {ranking: [0, 0], classes: [0, 2], forecast: [0, 0]}
  share: 0.35
  max_targets: 20
  params: {}
linear:
  _target_: foldstack.learners.linear.Linear
  fold_steps: *generated
  when: {ranking: [0, 0], classes: [0, 2], forecast: [0, 0]}
  share: 0.15
  max_targets: 20
  hurry_beyond: 3e7
  params: {}
mlp:
  _target_: *mlp
  fold_steps: *generated
  when: {ranking: [0, 0], classes: [0, 2], rarest_share: [0.01, null], forecast: [0, 0]}
  share: 0.3
  max_targets: 20
  scale: metric
  params: {bins: 8}
lightgbm:
  _target_: *lightgbm
  when: {ranking: [0, 0], classes: [0, 2], forecast: [0, 0]}
  share: 0.3
  hurry_beyond: 2e7
  params: {}

mlp_likeness:
  _target_: *mlp
  fold_steps: &likeness
    likeness: {_target_: foldstack.fold_steps.likeness.Likeness}
  when: {classes: [3, null]}
  share: 0.25
  max_targets: 2
  params: {}
extra_trees_likeness:
  _target_: *lightgbm
  fold_steps: *likeness
  when: {classes: [3, null]}
  share: 0.6
  max_targets: 2
  params: &extra_trees
    {extra_trees: true, num_leaves: 64, min_data_in_leaf: 10, feature_fraction: 0.5}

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
extra_trees:
  _target_: *lightgbm
  fold_steps: *generated
  when: {ranking: [0, 0], classes: [0, 2], forecast: [0, 0]}
  share: 0.5
  hurry_beyond: 5e6
  max_targets: 2
  params: *extra_trees
catboost:
  _target_: &catboost foldstack.learners.catboost.CatBoost
  when: {ranking: [0, 0], classes: [0, 2], forecast: [0, 0]}
  fold_steps: *generated
  share: 0.6
  hurry_beyond: 5e6
  max_targets: 2
  params: {}
xgboost:
  _target_: &xgboost foldstack.learners.xgboost.XGBoost
  when: {ranking: [0, 0], classes: [0, 2], cells: [null, 5e7], forecast: [0, 0]}
  share: 0.5
  hurry_beyond: 5e6
  max_targets: 2
  params: {}

# A forecast's models correct its linear estimate, which alone can carry a level or a trend on.
# The first is so strongly penalised that it gives the estimate itself.
linear_forecast:
  _target_: foldstack.learners.linear.Linear
  <<: &corrects {when: {forecast: [1, 1]}, margin: forecast_estimate}
  params: {C: 1e-9}
lightgbm_forecast:
  _target_: *lightgbm
  <<: *corrects
  hurry: 3
  params: {}
mlp_forecast:
  _target_: *mlp
  <<: *corrects
  hurry: 3
  params: {bins: 8}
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
mlp_classes_generated:
  _target_: *mlp
  fold_steps: *generated
  when: {classes: [3, null]}
  spare: true
  params: {bins: 8}
lightgbm_classes_generated:
  _target_: *lightgbm
  fold_steps: *generated
  when: {classes: [3, null]}
  spare: true
  params: {num_leaves: 24}
lightgbm_shallow:
  _target_: *lightgbm
  when: {classes: [0, 2], forecast: [0, 0]}
  spare: true
  params: {num_leaves: 5}
lightgbm_likeness:
  _target_: *lightgbm
  fold_steps: {<<: [*generated, *likeness]}
  when: {classes: [0, 2], rows: [null, 300000], forecast: [0, 0]}
  spare: true
  seed: 1
  params: {}
mlp_raw:
  _target_: *mlp
  when: {classes: [0, 2], width: [null, 200], forecast: [0, 0]}
  spare: true
  params: {bins: 16, hidden: [256, 128]}
catboost_raw:
  _target_: *catboost
  when: {forecast: [0, 0]}
  spare: true
  params: {}
extra_trees_raw:
  _target_: *lightgbm
  when: {forecast: [0, 0]}
  spare: true
  params: *extra_trees
mlp_wide:
  _target_: *mlp
  fold_steps: *generated
  when: {width: [null, 200], forecast: [0, 0]}
  spare: true
  seed: 1
  params: {hidden: [512, 256], weight_decay: 0.2}
extra_trees_shallow:
  _target_: *lightgbm
  fold_steps: *generated
  when: {classes: [0, 2], forecast: [0, 0]}
  spare: true
  params: {extra_trees: true, num_leaves: 10}
xgboost_generated:
  _target_: *xgboost
  fold_steps: *generated
  when: {width: [null, 200], forecast: [0, 0]}
  spare: true
  params: {max_depth: 6, colsample_bynode: 0.5}
lightgbm_deep:
  _target_: *lightgbm
  fold_steps: *generated
  when: {rows: [10000, null], forecast: [0, 0]}
  spare: true
  seed: 2
  params: {num_leaves: 160, min_data_in_leaf: 20, feature_fraction: 0.4, lambda_l2: 20}
mlp_deep:
  _target_: *mlp
  fold_steps: *generated
  when: {forecast: [0, 0]}
  spare: true
  seed: 2
  params: {bins: 4, hidden: [128, 128, 128], dropout: 0.1}
catboost_deep:
  _target_: *catboost
  fold_steps: *generated
  when: {classes: [0, 2], width: [null, 200], forecast: [0, 0]}
  spare: true
  seed: 1
  params: {depth: 8}
linear_raw:
  _target_: foldstack.learners.linear.Linear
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
