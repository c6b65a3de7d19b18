"""The `annreg` command: reading data files, running the engine, writing the findings."""
