name: logistic_l2
_target_: foldstack.learners.sklearn.Estimator
estimator: sklearn.linear_model.LogisticRegression
params: {max_iter: 1000}
grid: {C: [0.01, 0.1, 1, 10]}
