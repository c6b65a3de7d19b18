"""From checked inputs to an engine that is ready to run, with its measured accuracy."""
