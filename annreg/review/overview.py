"""What the page says about the whole data set, in plain words."""

from typing import Any

import numpy as np

from annreg.learning.breakdown import describe_noisiest, noise_by
from annreg.learning.state import NEXT_REVIEWS, WORTHWHILE_GAIN
from annreg.review.cards import LONGEST_TEXT, shorten
from annreg.review.contents import Contents
from annreg.review.result import Result

PAIRS_SHOWN, HISTOGRAM_BINS = 10, 20
SIGNIFICANT_DIGITS = 2  # of an estimated count


def _roughly(count: float) -> str:
    return f"{float(f'{count:.{SIGNIFICANT_DIGITS}g}'):,.0f}"


def _figure(title: str, value: str, note: str) -> dict[str, str]:
    return {"title": title, "value": value, "note": note}


def _noise(found: Result) -> dict[str, str]:
    title, rate = "Wrong labels at the start", found.state.noise_rate
    if found.state.measured is None:
        return _figure(
            title, f"at least {rate:.1%}", "Often far more. The review queue measures it."
        )
    low, high = found.state.measured.interval
    return _figure(title, f"about {rate:.1%}", f"From {low:.1%} to {high:.1%}, with 95% confidence")


def _errors_left(found: Result) -> dict[str, str]:
    value = f"{'about' if found.state.measured else 'at least'} {_roughly(found.expected_wrong)}"
    n_unseen = np.count_nonzero(found.state.reviews.in_bulk)
    note = (
        f"If your {n_unseen:,} decisions in bulk are right"
        if n_unseen
        else "With your decisions and the suggestions applied"
    )
    return _figure("Wrong labels left", value, note)


def _worth(found: Result) -> dict[str, str]:
    title, state = "Worth going on?", found.state
    if not state.is_open.any():
        return _figure(title, "No", "Every row is decided or trusted")
    if state.measured is None:
        return _figure(title, "Yes", "About 20 answers in the queue give a first measure")
    gain = state.expected_gain(NEXT_REVIEWS)
    note = f"{NEXT_REVIEWS} more answers should fix about {_roughly(gain)} labels"
    return _figure(title, "Yes" if gain >= WORTHWHILE_GAIN else "Hardly", note)


def _histogram(found: Result) -> list[tuple[int, int]]:
    """The rows, and the flagged ones, in equal bins of error probability."""
    probability = found.state.verdicts.error_probability
    counts = (
        np.histogram(values, HISTOGRAM_BINS, (0, 1))[0].tolist()
        for values in (probability, probability[found.is_issue])
    )
    return list(zip(*counts, strict=True))


def _notes(found: Result, contents: Contents) -> list[str]:
    notes = []
    if contents.by:
        name, values = contents.by
        notes.append(describe_noisiest(name, noise_by(values, found.state, found.is_issue)))
    remarks = found.summary()["stands_out"]
    return notes + [f"{name.capitalize()}: {remark}." for name, remark in remarks.items()]


def overview(found: Result, contents: Contents) -> dict[str, Any]:
    (headline, summary), name_of = found.table(), found.state.labels.text_of
    accuracy_title, accuracy = found.posterior.accuracy.table()
    lines = [(name, shorten(value, LONGEST_TEXT)) for name, value in summary]
    return {
        "headline": headline,
        "figures": [_noise(found), _errors_left(found), _worth(found)],
        "notes": _notes(found, contents) + [value for name, value in lines if name == "note"],
        "histogram": _histogram(found),
        "pairs": [
            (name_of(given), name_of(suggested), n_rows)
            for given, suggested, n_rows in found.confused_pairs(PAIRS_SHOWN)
        ],
        "details": [
            *((name, value) for name, value in lines if name in ("near duplicates", "kernel")),
            ("sums", accuracy_title),
            *accuracy,
        ],
    }
