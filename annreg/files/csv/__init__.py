"""CSV as people save it, read and written back."""
