"""Kernel sums of a block of query rows against the data: exact, by cells, or over the top k."""
