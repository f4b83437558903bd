"""Finding and reading a competition's files, and inferring what its YAML leaves out."""
