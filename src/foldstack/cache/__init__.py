"""The content-keyed store, and the keys of the code whose results it holds."""
