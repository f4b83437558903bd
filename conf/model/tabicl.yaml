name: tabicl
_target_: foldstack.learners.tabicl.TabICL
params: {}
