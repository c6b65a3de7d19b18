"""Learning from reviews: better verdicts, the rows to review next, and the measured noise."""
