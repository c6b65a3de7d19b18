"""What the neighbours show beside the labels: copies, outliers, overlap, value and drift."""
