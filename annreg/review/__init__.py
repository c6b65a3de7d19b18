"""The page on which people review labels, and their decisions."""
