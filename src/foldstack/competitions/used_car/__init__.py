"""Tianchi's used-car price prediction."""
