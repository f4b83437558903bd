"""The shipped solutions: each competition's feature blocks and generated stand-in files."""
