"""Learning from the decisions in a thread of its own, so that the reviewer never waits."""

import logging
import os
import sys
import threading
from contextlib import suppress
from typing import Any, Generic, NamedTuple

import numpy as np

from annreg.learning.reviews import SKIPPED, Reviews
from annreg.review.contents import Contents
from annreg.review.decisions import Found
from annreg.review.history import History
from annreg.review.journal import Journal
from annreg.review.overview import overview
from annreg.review.views import Views

logger = logging.getLogger(__name__)

# It learns after this many decisions, or as soon as the reviewer pauses for this many seconds.
ROUND_ROWS, PAUSE = 10, 4.0
NICENESS = 10  # The browser and the requests then get nine tenths of a core that they share.
QUEUE_ROWS = 200  # More than anyone decides while a million rows are learnt.


def _yield_to_the_page() -> None:
    """On Linux, a priority is that of one thread, and of the threads that it starts."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(NICENESS)


class Snapshot(NamedTuple):
    """All that the page shows of one state of the model."""

    views: Views
    queue: np.ndarray
    overview: dict[str, Any]
    n_learnt: int


class BackgroundLearner(Generic[Found]):
    def __init__(
        self,
        found: Found,
        n_learnt: int,
        contents: Contents,
        history: History,
        journal: Journal,
        lock: threading.Lock,
    ) -> None:
        """``lock`` guards the history and the journal."""
        self._found, self._history, self._journal, self._lock = found, history, journal, lock
        self._contents = contents
        self.snapshot = self._describe(found, n_learnt, None)
        self.problem: str | None = None
        self._learning, self._changed, self._is_stopped = threading.Lock(), threading.Event(), False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def n_pending(self) -> int:
        return self._history.decided.n_reviews - self.snapshot.n_learnt

    def notify(self) -> None:
        self._changed.set()

    def stop(self) -> None:
        self._is_stopped = True
        self._changed.set()
        self._thread.join()

    def catch_up(self) -> Found:
        """The result that has learnt from every decision so far."""
        with self._learning:
            with self._lock:
                actions, labels = list(self._history.actions), self._journal.spelling.labels
            reviews = Reviews.joined(actions)
            if len(new := reviews.take(slice(self.snapshot.n_learnt, None))):
                found = self._found.with_decisions(new.latest(), labels)
                snapshot = self._describe(found, len(reviews), self.snapshot.views)
                with self._lock:
                    self._journal.record_learning(len(reviews), found.state.rounds)
                    self._found, self.snapshot = found, snapshot
            return self._found

    def _describe(self, found: Found, n_learnt: int, earlier: Views | None) -> Snapshot:
        n_skipped = int(np.count_nonzero(self._history.decided.codes == SKIPPED))
        queue = found.to_review(QUEUE_ROWS + n_skipped)
        return Snapshot(Views(found, earlier), queue, overview(found, self._contents), n_learnt)

    def _run(self) -> None:
        _yield_to_the_page()
        while True:
            is_paused = not self._changed.wait(PAUSE)
            self._changed.clear()
            if self._is_stopped:
                return
            if self.n_pending >= (1 if is_paused else ROUND_ROWS):
                self._try_to_learn()

    def _try_to_learn(self) -> None:
        try:
            self.catch_up()
            self.problem = None
        except Exception as error:  # Whatever it is, the page must say so, and go on saving.
            if self.problem is None:
                logger.exception("learning from the decisions failed")
            self.problem = f"Your decisions are saved, but learning from them failed: {error}"
