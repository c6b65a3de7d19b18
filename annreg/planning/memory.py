"""Dividing the memory limit before the work starts. docs/scale.md gives the formula."""

import numpy as np

from annreg.engines.base import IndexBytes
from annreg.engines.sums import SumsLayout
from annreg.inputs.options import Options
from annreg.runtime.runner import Runner
from annreg.runtime.workspace import file_position, gigabytes

# Memory that cannot go to scratch files.
BYTES_PER_ROW = 160
BYTES_PER_THREAD, THREAD_BYTES_PER_ROW = 100_000_000, 20_000  # whichever is less
ARRAY_SHARE = 0.5  # Where threads have to be dropped, they leave the arrays up to this much.
# Whoever maps so much data from a file does not expect it to come back as memory.
LEAN_FROM_BYTES, LEAN_BYTES = 3_000_000_000, 1_500_000_000


def reserve_memory(
    raw: np.ndarray, layout: SumsLayout, index: IndexBytes, options: Options, runner: Runner
) -> None:
    """Fit the threads to the limit or refuse the job, and leave the rest to the large arrays."""
    n_rows, workspace = len(raw), runner.workspace
    per_thread = min(BYTES_PER_THREAD, THREAD_BYTES_PER_ROW * n_rows)
    resident = n_rows * (BYTES_PER_ROW + index.resident)
    spillable = n_rows * (layout.row_bytes + index.spillable)
    spare = workspace.budget - resident
    if spare < per_thread:
        raise MemoryError(
            f"This job needs {gigabytes(resident + per_thread)} of memory even with one thread and "
            f"scratch files, and the limit is {gigabytes(workspace.budget)}. Raise memory_limit."
        )
    if spare < runner.n_threads * per_thread:
        for_arrays = min(spillable, int(ARRAY_SHARE * spare))
        runner.limit_threads(max((spare - for_arrays) // per_thread, 1))
    workspace.budget = spare - runner.n_threads * per_thread
    is_mapped = options.memory_limit is None and file_position(raw) is not None
    if is_mapped and LEAN_FROM_BYTES < spillable < workspace.free_disk() / 2:
        workspace.budget = min(workspace.budget, LEAN_BYTES)
    workspace.require_disk(spillable - workspace.budget)
