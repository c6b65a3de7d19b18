"""The public results, as plain data, and how they are stored."""
