name: lasso
_target_: foldstack.learners.sklearn.Estimator
estimator:
  - sklearn.linear_model.Lasso
  # Classification applies the same L1 penalty to the log loss.
  - _target_: sklearn.linear_model.SGDClassifier
    loss: log_loss
    penalty: l1
    learning_rate: adaptive
    eta0: 0.01
params: {tol: 0.001}
grid: {alpha: [0.0001, 0.001, 0.01, 0.1]}
