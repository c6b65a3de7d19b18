"""Fitting a model of the classes and of the label noise, and scoring rows with it."""
