name: mlp
_target_: foldstack.learners.mlp.MLP
params: {}
