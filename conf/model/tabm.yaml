name: tabm
_target_: foldstack.learners.tabm.TabM
params: {}
