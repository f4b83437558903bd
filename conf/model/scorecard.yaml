name: scorecard
_target_: foldstack.scorecard.learner.Scorecard
params: {}
