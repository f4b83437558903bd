name: extra_trees
_target_: foldstack.learners.sklearn.Estimator
estimator: [sklearn.ensemble.ExtraTreesClassifier, sklearn.ensemble.ExtraTreesRegressor]
params: {n_estimators: 200, min_samples_leaf: 3, max_features: 0.5}
