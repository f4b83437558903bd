name: tfidf
_target_: foldstack.learners.text_linear.TextLinear
params: {}
