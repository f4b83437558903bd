"""An adapter for each model library. contract.py says what a learner must do."""
