"""Gross errors in numeric targets."""
