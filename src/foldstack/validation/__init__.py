"""Folds, metrics and thresholds: how predictions are scored on rows that a model never saw."""
