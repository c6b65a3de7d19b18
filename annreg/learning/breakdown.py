"""The noise by source, annotator or any other value that rows share."""

from typing import TYPE_CHECKING, Any

import numpy as np

from annreg.inputs.columns import as_column, encode
from annreg.inputs.containers import unboxed
from annreg.learning.state import ReviewState

if TYPE_CHECKING:
    import pandas as pd

# A value's rate is drawn toward the overall one by this many rows, or one wrong row would lead.
SHRINKAGE_ROWS = 10
NAMED_VALUES = 5


def noise_by(values: Any, state: ReviewState, is_issue: np.ndarray) -> "pd.DataFrame":
    import pandas as pd

    distinct, codes = encode(as_column(values, "values", len(is_issue)))
    if (codes < 0).any():
        codes = np.where(codes < 0, len(distinct), codes)
        distinct = np.append(distinct.astype(object), np.array(None))
    n_counted = np.bincount(codes, state.counted)
    n_wrong = np.bincount(codes, state.verdicts.error_probability * state.counted)
    overall = n_wrong.sum() / max(n_counted.sum(), 1)
    columns = {
        "noise_rate": (n_wrong + SHRINKAGE_ROWS * overall) / (n_counted + SHRINKAGE_ROWS),
        "n_issues": np.bincount(codes[is_issue], minlength=len(distinct)),
        "n_rows": np.bincount(codes),
    }
    name = values.name if isinstance(values, pd.Series | pd.Index) else None
    frame = pd.DataFrame(columns, pd.Index(unboxed(distinct), name=name))
    return frame.sort_values("noise_rate", ascending=False, kind="stable")


def describe_noisiest(name: str, breakdown: "pd.DataFrame") -> str:
    top = breakdown.head(NAMED_VALUES).itertuples()
    parts = (f"{value} ({rate:.1%} of {n_rows:,} rows)" for value, rate, _, n_rows in top)
    return f"Noisiest by {name}: {', '.join(parts)}."
