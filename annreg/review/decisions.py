"""Decisions files: one JSON document, which more documents may follow. See docs/file-format.md."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from annreg.inputs.messages import naming_damage
from annreg.learning.measuring import Draws, Round, merge_rounds
from annreg.learning.reviews import DROPPED, SKIPPED, UNKNOWN, Reviews
from annreg.review.result import Result
from annreg.review.spelling import Spelling, spelled

logger = logging.getLogger(__name__)
Found = TypeVar("Found", bound=Result)

FORMAT = 3
NOT_SPACE, LINE_BREAK = re.compile(r"\S"), re.compile(r"[\r\n]")
WITHOUT_LABEL = {"dropped": DROPPED, "skipped": SKIPPED, "cleared": UNKNOWN}
_NAMES = {code: name for name, code in WITHOUT_LABEL.items()}


class Action(NamedTuple):
    """What one key press decided."""

    reviews: Reviews
    is_undo: bool = False


class Decisions(NamedTuple):
    """Those of one file, in its order."""

    actions: list[Action]
    n_learnt: int  # How many of the reviews the model had learnt when it offered the rest.
    rounds: tuple[Round, ...]  # in which those were offered

    @property
    def reviews(self) -> Reviews:
        return Reviews.joined([action.reviews for action in self.actions])


def apply_decisions(found: Found, decisions: Decisions, spelling: Spelling) -> Found:
    reviews = decisions.reviews
    # Skipping a row, or undoing one's own decision on it, leaves that of another file standing.
    latest, foreign = reviews.latest(), found.state.reviews.absent_from(reviews)
    applies = ~np.isin(
        reviews.rows, np.intersect1d(latest.rows[latest.codes < DROPPED], foreign.rows)
    )
    was_learnt = np.arange(len(reviews)) < decisions.n_learnt
    if len(learnt := reviews.take(applies & was_learnt)):
        found = found.with_decisions(learnt, spelling.labels, decisions.rounds)
    # Apart, since their random rows are recognised from the state that offered them.
    if len(rest := reviews.take(applies & ~was_learnt)):
        found = found.with_decisions(rest.latest(), spelling.labels)
    return found


def header(spelling: Spelling) -> dict[str, Any]:
    fingerprint, n_rows = spelling.fingerprint, spelling.n_rows
    return {"annreg_decisions": FORMAT, "fingerprint": fingerprint, "n_rows": n_rows}


def outcome(code: int, spelling: Spelling) -> dict[str, Any]:
    return {"label": spelling.classes[code]} if code >= 0 else {_NAMES[code]: True}


def to_entries(reviews: Reviews, spelling: Spelling) -> list[dict[str, Any]]:
    rows = reviews.rows
    columns = rows.tolist(), spelled(spelling.ids, rows), spelling.given(rows)
    outcomes = (
        outcome(code, spelling) | ({"in_bulk": True} if in_bulk else {})
        for code, in_bulk in zip(reviews.codes.tolist(), reviews.in_bulk.tolist(), strict=True)
    )
    return [
        {"row": row, "id": id_, "given": given, **rest}
        for row, id_, given, rest in zip(*columns, outcomes, strict=True)
    ]


def to_stored_rounds(rounds: Sequence[Round], spelling: Spelling) -> list[dict[str, Any]]:
    return [
        {name: values.tolist() for name, values in each.reached._asdict().items()}
        | {
            "likeliest": [spelling.classes[code] for code in each.reached.likeliest],
            "predicted_total": each.predicted_total,
            "n_earlier_reviews": each.n_earlier_reviews,
        }
        for each in rounds
        if each.n_reached
    ]


def _documents(content: bytes) -> Iterator[Any]:
    text, decoder, end = content.decode("utf-8-sig"), json.JSONDecoder(), 0
    while start := NOT_SPACE.search(text, end):
        try:
            document, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError:
            if end and not LINE_BREAK.search(text, start.start()):
                return  # The writer was killed, before the page showed this as decided.
            raise
        yield document


class _Entry(NamedTuple):
    row: int
    id: str | None
    given: str | None
    outcome: str | int  # a label, or a code of WITHOUT_LABEL
    in_bulk: bool


def _entry(stored: dict[str, Any], version: int, n_rows: int, spelling: Spelling) -> _Entry:
    given = stored["given"]
    if version == 1:
        label = {"accept": stored["suggested"], "reject": stored["given"]}[stored["decision"]]
        label, given = (spelling.names_by_number.get(text, text) for text in (label, given))
    else:
        label = stored.get("label")
    row, others = stored["row"], [code for name, code in WITHOUT_LABEL.items() if stored.get(name)]
    has_one_outcome = (label, len(others)) == (None, 1) or (isinstance(label, str) and not others)
    if type(row) is not int or not 0 <= row < n_rows or not has_one_outcome:
        raise ValueError(f"the entry for row {row!r} is invalid")
    decided = others[0] if others else label
    return _Entry(row, stored.get("id"), given, decided, bool(stored.get("in_bulk")))


def _round(stored: dict[str, Any], spelling: Spelling) -> Round:
    rows = np.array(stored["rows"], np.intp)
    # A class that the data no longer has matches no answer.
    likeliest = np.array([spelling.codes.get(text, SKIPPED) for text in stored["likeliest"]])
    names = "probability", "error_probability", "doubt"
    fractions = {name: np.array(stored[name], np.float64) for name in names}
    draws, total = Draws(rows, likeliest=likeliest, **fractions), float(stored["predicted_total"])
    if not (
        all(values.shape == (len(rows),) for values in draws)
        and 0 <= rows.min() <= rows.max() < spelling.n_rows
        and np.isfinite([total, *np.concatenate(list(fractions.values()))]).all()
        and draws.probability.min() > 0
    ):
        raise ValueError("a round of random rows is invalid")
    return Round(draws, total, int(stored["n_earlier_reviews"]), n_reached=len(rows))


def _misfit(name: Any, cause: str) -> ValueError:
    return ValueError(
        f"{name} does not fit this data: {cause}. Use the input that the decisions were made on."
    )


def _check_header(name: Any, stored: dict[str, Any], spelling: Spelling) -> None:
    if (n_rows := stored["n_rows"]) != spelling.n_rows:
        raise _misfit(name, f"it was made for {n_rows} rows, not these {spelling.n_rows}")
    fingerprint = stored.get("fingerprint") if stored["annreg_decisions"] > 1 else None
    if fingerprint is None or spelling.fingerprint is None:
        logger.warning(
            f"warning: {name} has no fingerprint to go by, so only its labels and ids were "
            "checked against this data"
        )
    elif fingerprint != spelling.fingerprint:
        raise _misfit(name, "its fingerprint is that of other features, or of another order")


def _checked_reviews(
    name: Any, entries: list[_Entry], spelling: Spelling, decided: dict[int, Any]
) -> Reviews:
    rows = np.array([entry.row for entry in entries], np.intp)
    facts = zip(entries, spelled(spelling.ids, rows), spelling.given(rows), strict=True)
    for (row, stored_id, stored_given, label, _), id_, given in facts:
        if stored_id is not None and spelling.ids is not None and stored_id != id_:
            raise _misfit(name, f"it expects the id {stored_id!r} in row {row}")
        # In format 1, a later round starts from the labels that earlier rounds left.
        if stored_given not in (given, decided.get(row, given)):
            raise _misfit(name, f"it expects the label {stored_given!r} in row {row}")
        decided[row] = label
    outcomes = (entry.outcome for entry in entries)
    codes = [spelling.code_of(each) if isinstance(each, str) else each for each in outcomes]
    return Reviews.of(rows, codes, [entry.in_bulk for entry in entries])


def parse_decisions(
    name: Any, content: bytes, spelling: Spelling, decided: dict[int, Any] | None = None
) -> Decisions:
    """Checked against the data. ``decided`` collects each row's label from file to file."""
    return decisions_of(name, _documents(content), spelling, {} if decided is None else decided)


def decisions_of(
    name: Any, documents: Iterator[Any], spelling: Spelling, decided: dict[int, Any]
) -> Decisions:
    expected = "a decisions file"
    with naming_damage(name, expected):
        first: Any = next(documents, {})
        version, n_rows = first["annreg_decisions"], first["n_rows"]
        parts = [first, *documents] if version <= FORMAT else []
        entries = [
            [_entry(each, version, n_rows, spelling) for each in part["decisions"]]
            for part in parts
        ]
    if not parts:
        raise ValueError(f"{name} has format {version}, from a newer annreg. Upgrade to use it.")
    _check_header(name, first, spelling)
    actions = [
        Action(_checked_reviews(name, own, spelling, decided), bool(part.get("undo")))
        for part, own in zip(parts, entries, strict=True)
        if own
    ]
    with naming_damage(name, expected):
        n_learnt = max(0, *(int(part.get("n_learnt", 0)) for part in parts))
        rounds = [_round(each, spelling) for part in parts for each in part.get("rounds", ())]
    return Decisions(actions, n_learnt, merge_rounds(rounds))
