# @package _global_
# L1 logistic regression on all training rows and on a balanced sample of them, at nine thresholds.
# The published model had a recall of 0.878 on an under-sampled test set, and raised 7,996 false
# alarms on the whole test set. Here only training rows are under-sampled.
defaults:
  - override /competition: credit_fraud

include: [V*, Amount]
cv: {scheme: holdout, share: 0.3, seed: 0, stratify: false, refit: false}
competition:
  cv: {group: null}
  threshold: {table: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]}
  fold_steps:
    standardise: {_target_: foldstack.fold_steps.scaling.Scale, columns: [Amount]}

models:
  all_rows_c_0_01: &all_rows
    _target_: foldstack.learners.sklearn.Estimator
    estimator: sklearn.linear_model.LogisticRegression
    view: raw
    params: &params {C: 0.01, l1_ratio: 1, solver: liblinear}
  all_rows_c_0_1: {<<: *all_rows, params: {<<: *params, C: 0.1}}
  all_rows_c_1: {<<: *all_rows, params: {<<: *params, C: 1}}
  all_rows_c_10: {<<: *all_rows, params: {<<: *params, C: 10}}
  all_rows_c_100: {<<: *all_rows, params: {<<: *params, C: 100}}
  under_sampled_c_0_01: &under_sampled
    <<: *all_rows
    fold_steps:
      # As in the study, probabilities are not corrected, so 0.5 raises many false alarms.
      balance: {_target_: foldstack.fold_steps.sampling.UnderSample, corrects: false}
  under_sampled_c_0_1: {<<: *under_sampled, params: {<<: *params, C: 0.1}}
  under_sampled_c_1: {<<: *under_sampled, params: {<<: *params, C: 1}}
  under_sampled_c_10: {<<: *under_sampled, params: {<<: *params, C: 10}}
  under_sampled_c_100: {<<: *under_sampled, params: {<<: *params, C: 100}}
