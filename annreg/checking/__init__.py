"""Judging new rows by the fitted ones."""
