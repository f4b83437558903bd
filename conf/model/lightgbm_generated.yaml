defaults: [lightgbm, _self_]
name: lightgbm_generated
fold_steps:
  generated: {_target_: foldstack.fold_steps.generated.Generated}
