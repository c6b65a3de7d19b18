"""One review in progress: the answers to the page's requests."""

import threading
from collections.abc import Callable
from itertools import count
from typing import Any, Generic, Self

import numpy as np

from annreg.learning.measuring import merge_rounds
from annreg.learning.reviews import DROPPED, UNKNOWN, Reviews
from annreg.review.background import BackgroundLearner
from annreg.review.cards import Cards
from annreg.review.contents import Contents
from annreg.review.decisions import Found, parse_decisions
from annreg.review.history import History
from annreg.review.journal import Journal
from annreg.review.outcomes import reviews_for
from annreg.review.page import PAGE_ROWS
from annreg.review.requests import Request
from annreg.review.views import Filter, Listing

KEPT_LISTINGS = 16  # Several tabs' worth. A page whose listing is gone asks for a new one.
Answer = dict[str, Any]


class ListingGoneError(ValueError):
    pass


class Session(Generic[Found]):
    """Use it in a ``with`` block. With ``write``, the page offers to write the corrected data,
    and is told the path that it returns. Without, the page offers to finish.
    """

    def __init__(
        self,
        found: Found,
        contents: Contents,
        journal: Journal,
        write: Callable[[Found], str] | None = None,
    ) -> None:
        self.contents, self.journal, self.spelling = contents, journal, journal.spelling
        self.write, self.finished = write, threading.Event()
        self._history, self._lock = History(journal), threading.Lock()
        self._decided = self._history.decided
        self._listings: dict[int, Listing] = {}
        self._listing_numbers = count()
        contents.matches("0", self.spelling.n_rows)  # The first search is the slow one.
        labels = self.spelling.labels
        self.choices = (found.posterior.given if labels.are_classes else labels).choices()
        self._learner = BackgroundLearner(
            *self._resume(found), contents, self._history, journal, self._lock
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._learner.stop()

    def _resume(self, found: Found) -> tuple[Found, int]:
        """Joins the journal's reviews and the result's own. Also gives how many are learnt."""
        n_learnt, rounds = self.journal.stored.n_learnt, self.journal.stored.rounds
        # One that the journal has, and then changed, is older than the change.
        if len(brought := found.state.reviews.absent_from(Reviews.joined(self._history.actions))):
            self._history.decide(brought)
            n_learnt, rounds = self._decided.n_reviews, merge_rounds([*rounds, *found.state.rounds])
            self.journal.record_learning(n_learnt, rounds)
        if len(learnt := Reviews.joined(self._history.actions).take(slice(n_learnt))):
            found = found.with_decisions(learnt, self.spelling.labels, rounds)
        return found, len(learnt)

    def result(self) -> Found:
        return self._learner.catch_up()

    def answer(self, name: str, body: bytes) -> Answer:
        request = Request.parse(body, self.spelling.n_rows)
        match name:
            case "status":
                answer = {}
            case "overview":
                answer = self._learner.snapshot.overview
            case "list":
                answer = self._list(request)
            case "page":
                answer = self._page(request)
            case "decide":
                answer = self._decide(request)
            case "undo":
                answer = self._undo()
            case "load":
                answer = self._load(request)
            case "finish":
                answer = self._finish()
            case _:
                raise ValueError(f"There is no request called {name!r}.")
        return answer | {"status": self._status()}

    def _status(self) -> Answer:
        snapshot = self._learner.snapshot
        n_classes = len(self.spelling.classes) if self.spelling.labels.are_classes else 0
        new_codes = range(len(self.choices), n_classes)
        return {
            "version": len(self._history.actions),
            "n_learnt": snapshot.n_learnt,
            "is_learning": self._learner.n_pending > 0,
            "can_undo": self._history.can_undo,
            "figures": snapshot.overview["figures"],
            "counts": snapshot.views.counts(self._decided),
            "new_classes": [
                self.spelling.classes[code] for code in new_codes if code in self._decided.codes
            ],
            "problem": self._learner.problem,
        }

    def _list(self, request: Request) -> Answer:
        chosen = Filter(
            request.require("view", str),
            request.get("label", str),
            request.get("suggested", str),
            request.query("search"),
            request.row("copies_of"),
        )
        views = self._learner.snapshot.views
        listing, facets = views.select(chosen, self._decided, self.contents, self.spelling)
        with self._lock:
            number = next(self._listing_numbers)
            self._listings[number] = listing
            if len(self._listings) > KEPT_LISTINGS:
                del self._listings[next(iter(self._listings))]
        return facets | {"listing": number, "count": len(listing.rows), "left_out": 0}

    def _listing(self, request: Request) -> Listing | None:
        if (number := request.get("listing", int)) is None:
            return None
        with self._lock:
            if number not in self._listings:
                raise ListingGoneError("This list is out of date, so it was loaded again.")
            listing = self._listings[number] = self._listings.pop(number)  # Now the newest.
        return listing

    def _queue(self, first: int | None) -> Listing:
        """The row to show, and the next, whose images the page fetches early."""
        snapshot = self._learner.snapshot
        rows = snapshot.queue[self._decided.codes[snapshot.queue] == UNKNOWN]
        if first is not None:
            rows = np.append(first, rows[rows != first])
        return self._as_listing(rows[:2])

    def _as_listing(self, rows: np.ndarray) -> Listing:
        return Listing(rows, self._learner.snapshot.views.suggested[rows])

    def _page(self, request: Request) -> Answer:
        """Around ``row`` if it is listed; else around ``position``, or the next undecided one."""
        row = request.row("row")
        listing = self._listing(request) or self._queue(row)
        position = max(min(request.get("position", int, 0), len(listing.rows) - 1), 0)
        codes = self._decided.codes[listing.rows]
        if row is not None and row in listing.rows:
            position = int(np.argmax(listing.rows == row))
        elif request.get("seek", bool) and len(codes):
            position += int(np.argmax(codes[position:] == UNKNOWN))
        offset = position - position % PAGE_ROWS
        shown = slice(offset, offset + PAGE_ROWS)
        maker = Cards(self._learner.snapshot.views, self._decided, self.contents, self.spelling)
        cards = list(map(maker.card, listing.rows[shown].tolist(), listing.suggested[shown]))
        return {
            "position": position,
            "offset": offset,
            "n_open": int(np.count_nonzero(codes < DROPPED)),
            "cards": cards,
            "rows": maker.contents_of(cards),
        }

    def _decide(self, request: Request) -> Answer:
        """On one ``row``, or in bulk on the undecided rows of a ``listing``."""
        row = request.row("row")
        chosen = self._listing(request) if row is None else self._as_listing(np.array([row]))
        if chosen is None:
            raise ValueError("The request needs a row or a listing.")
        copies = self._learner.snapshot.views.copies
        with self._lock:
            reviews = reviews_for(
                request, chosen, row is None, self._decided, copies, self.spelling
            )
            self._history.decide(reviews)
        self._learner.notify()
        return {"n_rows": len(reviews)}

    def _undo(self) -> Answer:
        with self._lock:
            restored = self._history.undo()
        self._learner.notify()
        return {"n_rows": len(restored), "row": int(restored.rows[0]) if len(restored) else None}

    def _load(self, request: Request) -> Answer:
        content = request.require("content", str).encode(errors="replace")
        with self._lock:
            loaded = parse_decisions(request.require("name", str), content, self.spelling)
            reviews = loaded.reviews.latest()
            current = self._decided.codes[reviews.rows]
            reviews = reviews.take((reviews.codes >= DROPPED) & (reviews.codes != current))
            self._history.decide(reviews)
        self._learner.notify()
        return {"n_rows": len(reviews)}

    def _finish(self) -> Answer:
        if self.write:
            return {"written": self.write(self.result())}
        self.finished.set()
        return {}
