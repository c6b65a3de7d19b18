"""Numeric targets. Each distinct value counts as one answer."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from annreg.inputs.columns import as_column, encode
from annreg.inputs.labels import UNLABELLED, Labels, as_numbers, label_text
from annreg.inputs.messages import listing, name_rows

# The outer two keep the mean exact, and the next two keep wild values out of the others' sums.
KNOT_QUANTILES = 0, 0.02, 0.12, 0.3, 0.5, 0.7, 0.88, 0.98, 1
SPREAD_DIGITS = 2  # A suggestion has so many digits of the usual spread, or fewer if y has.
LARGEST = 1e150  # Squares stay finite.


@dataclass(frozen=True)
class Measurements(Labels):
    task: ClassVar[str] = "regression"
    are_classes: ClassVar[bool] = False

    @cached_property
    def values(self) -> np.ndarray:
        return np.where(self.codes == UNLABELLED, np.nan, self.given.astype(np.float64))

    @cached_property
    def knots(self) -> np.ndarray:
        """The columns of the kernel sums."""
        return np.unique(np.nanquantile(self.values, KNOT_QUANTILES))

    def rounded(self, estimates: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """As values that y might hold: within its range, and with no more decimals."""
        estimates = np.clip(estimates, self.knots[0], self.knots[-1])
        if not (usual := np.median(spread)):
            return estimates
        most = SPREAD_DIGITS - 1 - int(np.floor(np.log10(usual)))
        for decimals in range(min(most, 0), most):
            if np.allclose(self.classes, np.round(self.classes.astype(float), decimals), 1e-6, 0):
                return np.round(estimates, decimals)
        return np.round(estimates, most)

    def text_of(self, label: Any) -> str:
        """The shortest that reads back as the same number of y's type."""
        return str(self.classes.dtype.type(label)).removesuffix(".0")

    def choices(self) -> list[str]:
        return []

    def parse(self, text: str) -> Any:
        (number,) = self._in_own_type(_as_values(np.array([text]), "The answer", 1))
        if np.isnan(number):
            raise ValueError(f"{text!r} is not a number. To give none, drop the row.")
        return number

    def read(self, labels: Any, n_rows: int) -> tuple[np.ndarray, Self]:
        values = _as_values(labels, "labels", n_rows)
        is_given = ~np.isnan(values) & (values != float(self.marker or "nan"))
        codes = np.full(n_rows, UNLABELLED, np.int32)
        codes[is_given], extended = self.codes_of(values[is_given])
        return codes, extended

    def codes_of(self, labels: np.ndarray) -> tuple[np.ndarray, Self]:
        values = self._in_own_type(labels)
        extended = self.with_classes(np.setdiff1d(values, self.classes))
        order = np.argsort(extended.classes, kind="stable")
        return order[np.searchsorted(extended.classes[order], values)].astype(np.int32), extended

    def with_classes(self, new: Any) -> Self:
        if not len(new):
            return self
        classes = np.append(self.classes, self._in_own_type(np.asarray(new)))
        return replace(self, given=self.given.astype(classes.dtype, copy=False), classes=classes)

    def without_labels(self, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
        has_no_gap = labels.dtype.kind != "f" and self.marker is None and len(rows)
        return super().without_labels(labels.astype(float) if has_no_gap else labels, rows)

    def _in_own_type(self, values: np.ndarray) -> np.ndarray:
        """So that 0.1 is the 0.1 of a float32 y. Values that it cannot hold stay as they are."""
        with np.errstate(invalid="ignore", over="ignore"):
            cast = values.astype(self.classes.dtype)
        fits = np.isfinite(cast) if cast.dtype.kind == "f" else cast == values
        return cast if fits.all() else values.astype(np.float64)


def _as_values(y: Any, name: str, n_rows: int, marker: str | None = None) -> np.ndarray:
    """A copy, with NaN for a gap."""
    values = as_column(y, name, n_rows)
    if values.dtype.kind not in "iuf":
        distinct, codes = encode(values)
        is_number = np.array([label_text(each) != marker for each in distinct], bool)
        numbers = np.full(len(distinct) + 1, np.nan)
        if (parsed := as_numbers(distinct[is_number])) is None:
            odd = [
                each
                for each in distinct[is_number].tolist()
                if as_numbers(np.array([each])) is None
            ]
            raise ValueError(
                f"{name} must be numeric for the task 'regression', not {listing(odd)}."
            )
        numbers[:-1][is_number] = parsed
        values = numbers[codes]
    if len(bad := np.flatnonzero(abs(values.astype(np.float64)) > LARGEST)):
        raise ValueError(
            f"{name} is infinite, or nearly, in {name_rows(bad)}. Use NaN for no value."
        )
    return values.copy()


def as_measurements(y: Any, n_rows: int, unlabelled: Any) -> Measurements:
    """Only a value that is named means no target: -1 is a number like any other."""
    marker = None if unlabelled is None or str(unlabelled) == "auto" else label_text(unlabelled)
    given = _as_values(y, "y", n_rows, marker)
    number = None if marker is None else as_numbers(np.array([marker]))
    is_labelled = ~np.isnan(given) & (given != (np.nan if number is None else number.item()))
    if not is_labelled.any():
        raise ValueError("Every value in y is missing. Give at least one row a target.")
    codes = np.full(n_rows, UNLABELLED, np.int32)
    classes, codes[is_labelled] = np.unique(given[is_labelled], return_inverse=True)
    return Measurements(given, classes, codes, None if number is None else marker)
