"""UCI's default of credit-card clients."""
