"""Features that are learned across rows, and so are fitted inside each fold."""
