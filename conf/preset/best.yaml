# @package _global_
# For the final night: standard's spare models too, repeated folds, and a second stack level.
defaults:
  - standard@preset
  - _self_
thorough: true
