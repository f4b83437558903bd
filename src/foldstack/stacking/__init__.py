"""Combining the models' out-of-fold predictions into one."""
