"""An independent check of a plan's accuracy."""

import numpy as np

from annreg.accuracy import Accuracy
from annreg.planning.plan import Plan
from annreg.planning.selection import accuracy_on
from annreg.runtime.runner import Runner

MIN_FRESH_ROWS = 200  # Fewer say little, and data with so few to spare is cheap to measure whole.


def verify(plan: Plan, n_rows: int, runner: Runner) -> Accuracy:
    """The error on rows that neither set nor checked the effort.

    The plan's own check cannot fail, because the effort rises until it passes. This one can.
    """
    if not plan.engine.has_error:
        return plan.accuracy
    rng = np.random.default_rng([plan.seed, n_rows])  # not the stream that made the plan
    fresh = np.delete(np.arange(len(plan.data), dtype=np.int32), plan.effort_rows)
    if len(fresh) < min(n_rows, MIN_FRESH_ROWS):
        rows = rng.permutation(len(plan.data))
    else:
        rows = rng.choice(fresh, min(n_rows, len(fresh)), replace=False)
    return accuracy_on(rows, plan.engine, runner)
