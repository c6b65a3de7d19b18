"""Choosing sigma, the metric and the effort from the data."""
