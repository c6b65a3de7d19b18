"""Rows as the page shows them. Users' text reaches it only as JSON strings."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from annreg.learning.reviews import UNKNOWN
from annreg.review.contents import Contents
from annreg.review.decisions import outcome
from annreg.review.history import Decided
from annreg.review.spelling import Spelling, spelled
from annreg.review.views import Views

NEIGHBORS_SHOWN, CHOICES_SHOWN, COPIES_SHOWN = 5, 5, 20  # What fits on a laptop's screen.
LONGEST_TEXT = 4000


def shorten(text: str | None, limit: int) -> str | None:
    return text if text is None or len(text) <= limit else text[:limit] + "…"


@dataclass(frozen=True)
class Cards:
    views: Views
    decided: Decided
    contents: Contents
    spelling: Spelling

    def card(self, row: int, suggested: int) -> dict[str, Any]:
        """What the model says of a row. Other rows appear by their number."""
        state, near = self.views.found.state, self.views.neighbors[row]
        given, members = state.labels.codes[row], self.views.copies.members(row)
        is_judged = given >= 0 and not state.is_reviewed[row] and state.verdicts.reliability[row]
        return {
            "row": row,
            "suggested": None if suggested == given else self.spelling.classes[suggested],
            "probability": round(float(state.verdicts.error_probability[row]), 4)
            if is_judged
            else None,
            "choices": [self.spelling.classes[code] for code in self._likeliest(row)],
            "details": [
                [shorten(text, LONGEST_TEXT) for text in line]
                for line in self.views.found.details(row)
            ],
            "neighbors": near[near >= 0][:NEIGHBORS_SHOWN].tolist(),
            "n_copies": len(members),
            "copies": members[:COPIES_SHOWN].tolist(),
            "is_conflict": bool(state.duplicate_conflict[row]),
        }

    def _likeliest(self, row: int) -> list[int]:
        state = self.views.found.state
        # Once a row is settled, all other classes are equally unlikely.
        verdicts = state.first if state.is_reviewed[row] else state.verdicts
        # In plain Python, since NumPy's sort would hand the GIL to the learner for every card.
        belief, log_prior, codes = (
            each[row].tolist()
            for each in (verdicts.belief, verdicts.log_prior, verdicts.candidates)
        )
        order = sorted(range(len(codes)), key=lambda at: (-belief[at], -log_prior[at]))
        return list(dict.fromkeys(codes[at] for at in order if codes[at] >= 0))[:CHOICES_SHOWN]

    def contents_of(self, cards: Iterable[dict[str, Any]]) -> dict[int, dict[str, Any]]:
        """Of each row that these cards mention."""
        mentioned = ([card["row"], *card["neighbors"], *card["copies"]] for card in cards)
        rows = np.array(sorted({row for some in mentioned for row in some}), np.intp)
        spelling, codes = self.spelling, self.decided.codes[rows].tolist()
        columns = (
            spelled(self.contents.texts, rows),
            spelled(spelling.ids, rows),
            spelling.given(rows),
        )
        return {
            row: {
                "text": shorten(text, LONGEST_TEXT),
                "id": id_,
                "given": given,
                "label": spelling.name_of(spelling.labels.codes[row]),
                "decision": None if code == UNKNOWN else outcome(code, spelling),
            }
            for row, text, id_, given, code in zip(rows.tolist(), *columns, codes, strict=True)
        }
