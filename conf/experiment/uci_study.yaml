# @package _global_
# Four classic learners on standardised raw columns. The published accuracies are 0.8172 (SVM),
# 0.8113 (decision tree), 0.7994 (random forest) and 0.8036 (nearest neighbours).
defaults:
  - override /competition: uci_credit

include: raw
metric: accuracy
cv: {scheme: holdout, share: 0.3, seed: 1, refit: false}
competition:
  threshold: {at: 0.5}
  fold_steps:
    standardise: {_target_: foldstack.fold_steps.scaling.Scale, method: standard}

models:
  svm:
    _target_: foldstack.learners.sklearn.Estimator
    estimator: sklearn.svm.SVC
    view: raw
    # Without calibration, a threshold of 0.5 is the SVM's decision boundary.
    calibrate: false
    params: {kernel: rbf, C: 1, gamma: 0.01}
  decision_tree:
    _target_: foldstack.learners.sklearn.Estimator
    estimator: sklearn.tree.DecisionTreeClassifier
    params: {random_state: 1}
    grid: {max_depth: [6, 9, 11]}
    scoring: accuracy
  random_forest:
    _target_: foldstack.learners.sklearn.Estimator
    estimator: sklearn.ensemble.RandomForestClassifier
    params: {random_state: 1}
    grid: {n_estimators: [3, 5, 6]}
    scoring: accuracy
  knn:
    _target_: foldstack.learners.sklearn.Estimator
    estimator: sklearn.neighbors.KNeighborsClassifier
    view: raw
    grid: {n_neighbors: [4, 6, 8]}
    scoring: accuracy
