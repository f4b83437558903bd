"""Joining the tables, running the blocks, and encoding their features as one matrix."""
