"""The values that every stage shares: the task, the labels and the feature matrix."""
