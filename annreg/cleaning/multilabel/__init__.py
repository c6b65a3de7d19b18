"""Missing and extra labels, where a row may have several."""
