"""Tianchi's loan default prediction."""
