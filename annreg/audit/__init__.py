"""What the neighbours show beside the labels: duplicates and outliers."""
