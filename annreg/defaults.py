"""Each option's default and choices. `annreg --help` reads these, so nothing is imported."""

SIGMA = "auto"
SIGMA_RULES = ("auto", "paper")
METRIC = "euclidean"  # The paper's.
CLEANING_METRIC = "auto"
METRICS = ("euclidean", "cosine", "standardized")  # Plainest first, which wins a tie.
METHOD = "auto"
METHODS = ("auto", "exact", "approx", "knn")
TOLERANCE = 0.02
N_NEIGHBORS = 32
TASK = "auto"
TASKS = ("auto", "classes", "annotators", "multilabel", "regression")
UNLABELLED = "auto"
RANDOM_STATE = 0
THRESHOLD = 0.5  # Flags a label once it is more likely wrong than right.
CHECKED_ROWS = 1000
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"  # docs/raw-data.md compares others.
IMAGE_MODEL = "facebook/dinov2-small"
REPORT_ROWS = 500
