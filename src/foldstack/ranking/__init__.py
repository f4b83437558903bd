"""Search ranking turns logs into a main table, with embeddings learned from clicks."""
