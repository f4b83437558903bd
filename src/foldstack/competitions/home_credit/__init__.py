"""Home Credit Default Risk."""
