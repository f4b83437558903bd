name: ridge
_target_: foldstack.learners.sklearn.Estimator
estimator: [sklearn.linear_model.RidgeClassifier, sklearn.linear_model.Ridge]
params: {}
grid: {alpha: [1, 10, 100, 1000]}
