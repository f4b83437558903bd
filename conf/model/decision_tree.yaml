name: decision_tree
_target_: foldstack.learners.sklearn.Estimator
estimator: [sklearn.tree.DecisionTreeClassifier, sklearn.tree.DecisionTreeRegressor]
params: {min_samples_leaf: 10}
grid: {max_depth: [3, 5, 8, 12]}
