"""The Python interface: `foldstack.run` and the estimators."""
