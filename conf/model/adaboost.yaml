name: adaboost
_target_: foldstack.learners.sklearn.Estimator
estimator: [sklearn.ensemble.AdaBoostClassifier, sklearn.ensemble.AdaBoostRegressor]
params: {n_estimators: 100, learning_rate: 0.5}
# AdaBoost's uncalibrated probabilities are all close to 0.5.
calibrate: true
