# The models that compete for a place in the standard preset, written as that preset is.
lightgbm:
  _target_: &lightgbm foldstack.learners.lightgbm.LightGBM
lightgbm_generated:
  _target_: *lightgbm
  fold_steps: &generated
    generated: {_target_: foldstack.fold_steps.generated.Generated}
lightgbm_shallow:
  _target_: *lightgbm
  when: {rows: [null, 25000]}
  params: {num_leaves: 4}
lightgbm_kernel:
  _target_: *lightgbm
  when: {rows: [null, 35000]}
  fold_steps: &kernel
    kernel: {_target_: foldstack.fold_steps.kernel_estimate.KernelEstimate}
extra_trees:
  _target_: *lightgbm
  fold_steps: *generated
  hurry_beyond: 1e6
  params: {extra_trees: true, num_leaves: 64, min_data_in_leaf: 10, feature_fraction: 0.5}
catboost:
  _target_: &catboost foldstack.learners.catboost.CatBoost
  fold_steps: *generated
  hurry_beyond: 5e5
catboost_raw:
  _target_: *catboost
  hurry_beyond: 5e5
  params: {one_hot_max_size: 32}
xgboost:
  _target_: foldstack.learners.xgboost.XGBoost
  when: {rows: [null, 25000]}
linear:
  _target_: &linear foldstack.learners.linear.Linear
  fold_steps: *generated
additive:
  _target_: *linear
  params: {bins: 8}
mlp:
  _target_: foldstack.learners.mlp.MLP
  fold_steps: *generated
  scale: metric
  params: {bins: 8}
tabm:
  _target_: &tabm foldstack.learners.tabm.TabM
  params: {hidden: [128, 128, 128], frequency_scale: 1.0}
tabm_generated:
  _target_: *tabm
  fold_steps: *generated
kernel_ridge:
  _target_: &kernel_ridge foldstack.learners.kernel_ridge.KernelRidge
  when: {rows: [null, 35000]}
kernel_ridge_generated:
  _target_: *kernel_ridge
  when: {rows: [null, 25000]}
  fold_steps: *generated
  params: {bins: 0}
forest:
  _target_: &forest foldstack.learners.extra_trees.ExtraTrees
  when: {rows: [null, 35000]}
forest_generated:
  _target_: *forest
  when: {rows: [null, 25000]}
  fold_steps: *generated
forest_kernel:
  _target_: *forest
  when: {rows: [null, 35000]}
  fold_steps: *kernel
linear_kernel:
  _target_: *linear
  when: {rows: [null, 35000]}
  fold_steps: {<<: [*generated, *kernel]}
mlp_likeness:
  _target_: foldstack.learners.mlp.MLP
  when: {classes: [3, null]}
  fold_steps:
    likeness: {_target_: foldstack.fold_steps.likeness.Likeness}
