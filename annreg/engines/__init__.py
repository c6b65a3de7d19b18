"""Kernel sums of query rows against the data. ``base.Engine`` is what all engines offer."""
