"""Least squares and nearest-neighbor search."""
