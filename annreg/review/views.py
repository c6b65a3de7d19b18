"""The lists of rows that the page offers, and their filters."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from annreg.inputs.labels import UNLABELLED
from annreg.learning.reviews import SKIPPED
from annreg.review.contents import Contents
from annreg.review.copies import CopyGroups
from annreg.review.history import Decided
from annreg.review.result import Result
from annreg.review.spelling import Spelling

LISTED_PAIRS = 500  # Choosing a class first reaches the rarer ones.


class Filter(NamedTuple):
    view: str
    label: str | None = None
    suggested: str | None = None
    search: str = ""
    copies_of: int | None = None


@dataclass(frozen=True)
class Listing:
    """It stays as it was made, so that rows do not move between pages as the model learns."""

    rows: np.ndarray
    suggested: np.ndarray


def _descending(rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return rows[np.argsort(-scores[rows], kind="stable")]


class Views:
    """Of one state of the model."""

    def __init__(self, found: Result, earlier: "Views | None" = None) -> None:
        state = found.state
        self.found, self._given = found, state.labels.codes
        self.neighbors: np.ndarray = found.posterior.own_neighbors
        self.copies: CopyGroups = earlier.copies if earlier else CopyGroups(state)
        self.fixed: dict[str, np.ndarray] = (
            earlier.fixed
            if earlier
            else {
                "outliers": _descending(np.flatnonzero(found.is_outlier), found.outlier_score),
                "duplicates": self.copies.leaders,
                "unlabelled": np.flatnonzero(self._given == UNLABELLED),
            }
        )
        # A row can be in doubt while no other label is likelier than its own.
        is_kept = found.is_issue & ~found.is_changed
        self.suggested = np.where(is_kept, self._given, state.verdicts.alternative)
        self._by_suspicion = np.argsort(-state.verdicts.error_probability, kind="stable")
        self._flagged = self._by_suspicion[found.is_issue[self._by_suspicion]]

    def rows(self, view: str, decided: Decided) -> np.ndarray:
        match view:
            case "flagged":
                return self._flagged
            case "undecided":
                return self._by_suspicion[decided.is_open(self._by_suspicion)]
            case "decided":
                return _descending(np.flatnonzero(~decided.is_open(slice(None))), decided.position)
            case "skipped":
                return np.flatnonzero(decided.codes == SKIPPED)
            case "all":
                return self._by_suspicion
        if view not in self.fixed:
            raise ValueError(f"There is no list called {view!r}.")
        return self.fixed[view]

    def counts(self, decided: Decided) -> dict[str, int]:
        """Without making the lists, as this runs on every key press."""
        n_rows, n_open = len(self._given), int(np.count_nonzero(decided.is_open(slice(None))))
        return {view: len(rows) for view, rows in self.fixed.items()} | {
            "flagged": len(self._flagged),
            "undecided": n_open,
            "decided": n_rows - n_open,
            "skipped": int(np.count_nonzero(decided.codes == SKIPPED)),
            "all": n_rows,
        }

    def select(
        self, chosen: Filter, decided: Decided, contents: Contents, spelling: Spelling
    ) -> tuple[Listing, dict[str, Any]]:
        """The rows, and how many each choice of a class or a pair would leave."""
        rows, suggested = self.rows(chosen.view, decided), self.suggested
        if chosen.copies_of is not None:
            rows = rows[np.isin(rows, self.copies.members(chosen.copies_of))]
        if chosen.search:
            is_match = contents.matches(chosen.search, len(self._given))
            rows = rows[is_match[rows]]
        facets: dict[str, Any] = {"classes": [], "pairs": []}
        if has_facets := spelling.labels.task != "regression":
            facets["classes"] = self._class_counts(rows, spelling)
        if chosen.label is not None:
            rows = rows[self._given[rows] == spelling.codes.get(chosen.label, SKIPPED)]
        if chosen.view == "flagged" and has_facets:
            facets["pairs"] = self._pair_counts(
                rows[suggested[rows] != self._given[rows]], spelling
            )
        if chosen.suggested is not None:
            rows = rows[suggested[rows] == spelling.codes.get(chosen.suggested, SKIPPED)]
        return Listing(rows, suggested[rows]), facets

    def _class_counts(self, rows: np.ndarray, spelling: Spelling) -> list[tuple[str, int]]:
        counts = np.bincount(self._given[rows] + 1)[1:]  # The first is of unlabelled rows.
        codes = _descending(np.flatnonzero(counts), counts)
        codes = codes if spelling.labels.are_classes else codes[:LISTED_PAIRS]
        return [(spelling.classes[code], int(counts[code])) for code in codes]

    def _pair_counts(self, rows: np.ndarray, spelling: Spelling) -> list[tuple[str, str, int]]:
        names = spelling.classes
        pairs = self.found.state.commonest_changes(rows, LISTED_PAIRS)
        return [(names[given], names[other], count) for given, other, count in pairs]
