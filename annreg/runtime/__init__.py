"""Where work runs and where arrays live: threads, clusters, scratch files and checkpoints."""
