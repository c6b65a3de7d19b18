"""Approximate sums over an inverted file: near rows in full, far rows by sampling."""
