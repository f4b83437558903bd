# @package _global_
# The standard preset with its spare models, repeated folds and a second stacking level.
defaults:
  - standard@preset
  - _self_
thorough: true
