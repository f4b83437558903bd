"""Saved runs as objects that predict in memory, and their export for serving."""
