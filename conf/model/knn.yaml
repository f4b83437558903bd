name: knn
_target_: foldstack.learners.sklearn.Estimator
estimator: [sklearn.neighbors.KNeighborsClassifier, sklearn.neighbors.KNeighborsRegressor]
params: {}
grid: {n_neighbors: [5, 20, 80]}
