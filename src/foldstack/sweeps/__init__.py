"""Hyperparameter search that resumes and prunes, with its study and its report."""
