"""The consensus of several annotators."""
