name: svm
_target_: foldstack.learners.sklearn.Estimator
estimator: [sklearn.svm.SVC, sklearn.svm.SVR]
params: {}
