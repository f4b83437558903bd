name: logistic_l1
_target_: foldstack.learners.sklearn.Estimator
estimator: sklearn.linear_model.LogisticRegression
params: {l1_ratio: 1, solver: saga, tol: 0.003, max_iter: 1000}
grid: {C: [0.01, 0.1, 1]}
