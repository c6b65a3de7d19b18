"""The exit codes that docs/command-line.md lists."""

DONE, OVER_LIMIT, BAD_INPUT, NO_ROOM, INTERRUPTED = 0, 1, 2, 3, 130
