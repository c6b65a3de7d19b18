"""The page as one offline file, with the first rows of each list in it."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from annreg.review import decisions
from annreg.review.cards import COPIES_SHOWN, LONGEST_TEXT, Cards, shorten
from annreg.review.contents import Contents
from annreg.review.history import Decided
from annreg.review.journal import file_stem
from annreg.review.overview import overview
from annreg.review.page import embeddable, render_page
from annreg.review.result import Result
from annreg.review.thumbnails import thumbnail_uri
from annreg.review.views import Filter, Views
from annreg.runtime.atomic import replacing
from annreg.runtime.blocks import ceil_div

MAIN_LIST_RATIO = 5  # The list that the page opens with is this many times as long as the others.
LISTS = "flagged", "outliers", "duplicates", "unlabelled", "undecided"
# Texts are halved, down to the shortest length, until they fit: the page can be mailed.
TEXT_BYTES, SHORTEST_TEXT = 3_000_000, 20


def _fit_texts(rows: dict[int, Any]) -> None:
    texts, limit = [row["text"] for row in rows.values()], LONGEST_TEXT
    while limit > SHORTEST_TEXT and len(embeddable(texts).encode(errors="replace")) > TEXT_BYTES:
        limit //= 2
        texts = [shorten(text, limit) for text in texts]
    for row, text in zip(rows.values(), texts, strict=True):
        row["text"] = text


def _embed_images(rows: dict[int, Any], paths: np.ndarray) -> None:
    with ThreadPoolExecutor() as pool:
        images = pool.map(thumbnail_uri, paths[list(rows)].tolist())
        for row, image in zip(rows.values(), images, strict=True):
            row["image"] = image


def _lists(maker: Cards, n_rows: int) -> dict[str, dict[str, Any]]:
    """The rows that the file holds of each list, and the counts of the whole list."""
    found, n_other = maker.views.found, ceil_div(n_rows, MAIN_LIST_RATIO)
    has_reviews = len(found.state.reviews) > 0
    # A short queue is not worth reading X again, which would only spread its rows.
    queue = found.to_review(n_rows) if has_reviews else found.state.pick(n_other, None)
    lists = {"queue": {"rows": queue.tolist()}}
    for view in LISTS:
        listing, facets = maker.views.select(
            Filter(view), maker.decided, maker.contents, maker.spelling
        )
        rows = listing.rows[maker.decided.is_open(listing.rows)]
        if view == "duplicates":  # A group can be settled only if the file holds all of it.
            fitting = (row for row in rows if len(maker.views.copies.members(row)) <= COPIES_SHOWN)
            rows = np.fromiter(islice(fitting, n_other), np.intp)
        length = n_rows if view == "flagged" and not has_reviews else n_other
        lists[view] = facets | {"rows": rows[:length].tolist()}
    return lists


def _storage_key(found: Result) -> str:
    """Under which the browser remembers decisions: another for other data or another round."""
    state = found.state
    identity = hashlib.sha256(repr([found.fingerprint, state.labels.choices()]).encode())
    for values in state.labels.codes, state.reviews.rows, state.reviews.codes:
        identity.update(values.tobytes())
    return identity.hexdigest()[:16]


def write_report(found: Result, contents: Contents, n_rows: int, path: Path) -> Path:
    state, spelling = found.state, contents.spelling(found)
    decided = Decided(spelling.n_rows)
    decided.add(state.reviews)
    maker = Cards(Views(found), decided, contents, spelling)
    lists = _lists(maker, n_rows)
    listed = sorted({row for each in lists.values() for row in each["rows"]})
    cards = {row: maker.card(row, maker.views.suggested[row]) for row in listed}
    for row in cards.keys() - set(lists["duplicates"]["rows"]):
        cards[row]["copies"] = []
    rows = maker.contents_of(cards.values())
    _fit_texts(rows)
    if contents.images is not None:
        _embed_images(rows, contents.images)
    is_left_out = found.is_issue & ~state.is_reviewed
    is_left_out[lists["flagged"]["rows"]] = False
    suspects = "flagged" if found.is_issue.any() else "undecided"
    data = {
        "task": spelling.labels.task,
        "classes": spelling.labels.choices(),
        "first_view": "queue" if len(state.reviews) else suspects,
        "storage_key": _storage_key(found),
        "file_name": f"{file_stem(contents.name, spelling.fingerprint)}.decisions.json",
        # A download holds the earlier decisions too, so that the latest file is all one needs.
        "earlier": decisions.header(spelling)
        | {
            "decisions": decisions.to_entries(state.reviews, spelling),
            "n_learnt": len(state.reviews),
            "rounds": decisions.to_stored_rounds(state.rounds, spelling),
        },
        "overview": overview(found, contents),
        "counts": maker.views.counts(decided),
        "n_flagged_left_out": int(np.count_nonzero(is_left_out)),
        "lists": lists,
        "cards": cards,
        "rows": rows,
    }
    with replacing(path) as file:
        file.write(render_page(contents, data, is_served=False))
    return path
