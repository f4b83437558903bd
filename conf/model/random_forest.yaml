name: random_forest
_target_: foldstack.learners.sklearn.Estimator
estimator: [sklearn.ensemble.RandomForestClassifier, sklearn.ensemble.RandomForestRegressor]
params: {n_estimators: 200, min_samples_leaf: 5, max_features: 0.33}
