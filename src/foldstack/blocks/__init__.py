"""General feature blocks that YAML can name. Each computes a row's features from its own data."""
