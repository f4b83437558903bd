# Two fast models, for trying an idea. docs/configuration.md explains the keys.
lightgbm:
  _target_: &lightgbm foldstack.learners.lightgbm.LightGBM
  when: {absolute_error: [0, 0], forecast: [0, 0]}
  params: {}
  hurry: 2
# Absolute error needs about four times as many rounds, so it gets small trees and a high rate.
lightgbm_absolute:
  _target_: *lightgbm
  when: {absolute_error: [1, 1], forecast: [0, 0]}
  params: {num_leaves: 20, learning_rate: 0.12}
# Under MAPE the others fit logarithms, which count a small outlier for too little.
lightgbm_weighted:
  _target_: *lightgbm
  when: {percentage_error: [1, 1], forecast: [0, 0]}
  loss: mape
  params: {num_leaves: 20, learning_rate: 0.12}
linear:
  _target_: foldstack.learners.linear.Linear
  params: {}
  when: {cells: [null, 2e7], forecast: [0, 0]}
lightgbm_forecast:
  _target_: *lightgbm
  when: {forecast: [1, 1]}
  margin: forecast_estimate
  hurry: 4
  params: {}
linear_forecast:
  _target_: foldstack.learners.linear.Linear
  when: {forecast: [1, 1]}
  margin: forecast_estimate
  params: {C: 1e-9}
tfidf:
  _target_: foldstack.learners.text_linear.TextLinear
  when: {text: [1, 1], ranking: [0, 0], forecast: [0, 0]}
  params: {}
