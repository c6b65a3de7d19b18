"""From what the reviewer chose to a review of each row concerned."""

import numpy as np

from annreg.inputs.labels import UNLABELLED
from annreg.learning.reviews import DROPPED, Reviews
from annreg.review.copies import CopyGroups
from annreg.review.decisions import WITHOUT_LABEL
from annreg.review.history import Decided
from annreg.review.requests import Request
from annreg.review.spelling import Spelling
from annreg.review.views import Listing


def _codes(request: Request, chosen: Listing, spelling: Spelling) -> np.ndarray | int:
    match request.require("outcome", str):
        case "label":
            return spelling.code_of(request.require("label", str))
        case "accept":
            return chosen.suggested
        case "keep":
            return spelling.labels.codes[chosen.rows]
        case name if name in WITHOUT_LABEL:
            return WITHOUT_LABEL[name]
        case name:
            raise ValueError(f"There is no outcome called {name!r}.")


def reviews_for(
    request: Request,
    chosen: Listing,
    in_bulk: bool,
    decided: Decided,
    copies: CopyGroups,
    spelling: Spelling,
) -> Reviews:
    """``with_copies`` extends them to the rows' groups. In bulk, no decision is overwritten."""
    outcome, rows = request.require("outcome", str), chosen.rows
    if outcome == "drop_copies":
        rows = rows[decided.codes[rows] != DROPPED]  # One of each group must stay.
        reviews = Reviews.of(copies.others(rows), DROPPED, in_bulk=True)
    else:
        reviews = Reviews.of(rows, _codes(request, chosen, spelling), in_bulk)
        if outcome == "keep":
            reviews = reviews.take(reviews.codes != UNLABELLED)
        if in_bulk:
            reviews = reviews.take(decided.is_open(reviews.rows))
        if request.get("with_copies", bool):
            others = copies.others(reviews.rows)
            codes = copies.spread(reviews.rows, reviews.codes, others)
            reviews = Reviews.joined([reviews, Reviews.of(others, codes, in_bulk=True)])
    return reviews.take(decided.is_open(reviews.rows)) if in_bulk else reviews
