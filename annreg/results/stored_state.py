"""Storing the state of a review, under the names of ``schema``."""

from typing import Any

import numpy as np

from annreg.cleaning.verdicts import Verdicts
from annreg.learning.measuring import Draws, Round
from annreg.learning.reviews import Reviews
from annreg.learning.state import ReviewState
from annreg.results import schema
from annreg.results.archive import Archive
from annreg.results.posterior import Posterior
from annreg.results.stored_labels import labels_from_archive, labels_to_archive

SMALLEST_PRIOR = 1e-30


def state_to_archive(
    state: ReviewState, posterior: Posterior
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    entries = schema.entries_of(state, schema.STATE) | schema.entries_of(
        state.reviews, schema.REVIEWS
    )
    entries |= schema.entries_of(state.verdicts, schema.VERDICTS)
    if state.first is not state.verdicts:
        entries |= schema.entries_of(state.first, schema.FIRST_VERDICTS)
    for name, attribute in schema.DRAWS.items():
        parts = [getattr(each.draws, attribute) for each in state.rounds]
        entries[name] = np.concatenate(parts) if parts else np.empty(0)
    rounds = [
        schema.entries_of(each, schema.ROUND) | {"n_draws": len(each.draws.rows)}
        for each in state.rounds
    ]
    header, of_labels = labels_to_archive(state.labels, posterior)
    return header | {"seed": state.seed, "rounds": rounds}, entries | of_labels


def state_from_archive(archive: Archive, posterior: Posterior) -> ReviewState:
    if archive.header["format"] == 1:
        return _from_format_1(archive, posterior)
    first = verdicts = Verdicts(**schema.fields_from(archive, schema.VERDICTS))
    if "first_belief" in archive:
        first = Verdicts(**schema.fields_from(archive, schema.FIRST_VERDICTS))
    draws, rounds, start = Draws(**schema.fields_from(archive, schema.DRAWS)), [], 0
    for each in archive.header["rounds"]:
        own = draws.take(slice(start, start + each["n_draws"]))
        rounds.append(Round(own, **schema.fields_from(each, schema.ROUND)))
        start += each["n_draws"]
    return ReviewState(
        labels=labels_from_archive(archive, posterior),
        first=first,
        verdicts=verdicts,
        seed=archive.header["seed"],
        reviews=_read_reviews(archive),
        rounds=tuple(rounds),
        **schema.fields_from(archive, schema.STATE),
    )


def _read_reviews(archive: Archive) -> Reviews:
    if archive.header["format"] == 2:  # It has no decisions in bulk.
        return Reviews.of(archive["review_rows"], archive["review_codes"])
    return Reviews(**schema.fields_from(archive, schema.REVIEWS))


def _from_format_1(archive: Archive, posterior: Posterior) -> ReviewState:
    """It has no reviews. The kernel posterior stands in for the prior, which it did not keep."""
    stored = {name: archive[name] for name in schema.VERDICTS | schema.STATE if name in archive}
    candidates = stored["candidates"]
    rows = np.repeat(np.arange(len(candidates)), candidates.shape[1])
    prior = posterior.sparse_proba()[rows, candidates.ravel()].reshape(candidates.shape)
    stored["log_prior"] = np.log(prior + SMALLEST_PRIOR).astype(np.float16)
    stored["reliability"] = np.ones(len(candidates), np.float32)
    stored["blank_rows"] = np.empty(0, np.intp)
    verdicts = Verdicts(**schema.fields_from(stored, schema.VERDICTS))
    rest = schema.fields_from(stored, schema.STATE)
    return ReviewState(posterior.given, verdicts, verdicts, seed=0, **rest)
