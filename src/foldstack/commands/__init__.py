"""One file for each step=. They take the settings apart, and call the stages below."""
