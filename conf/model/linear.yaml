name: linear
_target_: foldstack.learners.linear.Linear
params: {}
