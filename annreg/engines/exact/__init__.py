"""Sums over every row, by tiles of matrix products."""
