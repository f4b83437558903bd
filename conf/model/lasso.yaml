name: lasso
_target_: foldstack.learners.sklearn.Estimator
estimator: sklearn.linear_model.Lasso
params: {tol: 0.001}
grid: {alpha: [0.0001, 0.001, 0.01, 0.1]}
