"""The Trivago hotel search logs."""
