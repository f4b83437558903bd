# For trying an idea. docs/models.md explains the keys.
lightgbm:
  _target_: foldstack.learners.lightgbm.LightGBM
  params: {}
  hurry: 2
linear:
  _target_: foldstack.learners.linear.Linear
  params: {}
  when: {cells: [null, 2e7]}
