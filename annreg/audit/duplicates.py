"""The sets of copies, as users see them."""

import numpy as np

from annreg.inputs.dataset import RowMetadata


def duplicate_groups(metadata: RowMetadata) -> tuple[np.ndarray, np.ndarray]:
    """Group numbers from 0, or -1 for a row on its own; and where a group's labels conflict."""
    is_shared = np.bincount(metadata.copy) > 1
    number = np.where(is_shared, np.cumsum(is_shared, dtype=np.int32) - 1, -1)
    return number[metadata.copy], metadata.copies_conflict()
