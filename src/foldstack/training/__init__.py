"""Cross-validation of the models, within limits on threads, memory and time."""
