"""The HTML page on which findings are reviewed, and the decisions that come back from it."""
