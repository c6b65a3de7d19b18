"""What the result of ``find_label_issues`` offers for every kind of label."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from annreg import defaults
from annreg.cleaning.verdicts import Verdicts
from annreg.display import Table, TitledRows
from annreg.inputs.columns import shared_index
from annreg.inputs.containers import unboxed
from annreg.inputs.labels import UNLABELLED, Labels
from annreg.inputs.options import Options, check_count, check_threshold
from annreg.learning.breakdown import noise_by
from annreg.learning.features import Features
from annreg.learning.measuring import Round
from annreg.learning.reviews import DROPPED, Reviews, read_reviews
from annreg.learning.state import ReviewState
from annreg.results import schema
from annreg.results.archive import Archive, write_archive
from annreg.results.explanation import Explanation
from annreg.results.posterior import Posterior
from annreg.results.stored_index import index_entries, read_index
from annreg.results.stored_state import state_from_archive, state_to_archive
from annreg.results.summary import ConfusedPair, Summary

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class LabelIssues(Table):
    """Which labels are wrong, and what they should be. Arrays are in input order."""

    posterior: Posterior
    state: ReviewState
    is_issue: np.ndarray
    threshold: float
    outlier_score: np.ndarray
    """From 0 to 1: how far the row lies from its neighbours. A typical row has 0.5."""
    index: Any  # the pandas index, if any
    fingerprint: str | None  # of X; None in a result of format 1
    warnings: Sequence[str] = ()
    features: Features | None = None

    def __len__(self) -> int:
        return len(self.posterior)

    @property
    def task(self) -> str:
        """``"classes"``, ``"annotators"``, ``"multilabel"`` or ``"regression"``."""
        return self.state.labels.task

    @property
    def verdicts(self) -> Verdicts:
        return self.state.verdicts

    @property
    def error_probability(self) -> np.ndarray:
        """That the given label is wrong. 0 if trusted or unlabelled; 0 or 1 once reviewed."""
        return self.verdicts.error_probability

    @property
    def trusted(self) -> np.ndarray:
        return self.state.trusted

    @property
    def blank_rows(self) -> np.ndarray:
        """The positions of rows that are all zero. They are not judged."""
        return self.state.blank_rows

    @property
    def is_outlier(self) -> np.ndarray:
        """Whether the row lies unusually far from its neighbours."""
        return self.posterior.audit.is_outlier

    @property
    def duplicate_group(self) -> np.ndarray:
        """A number that near copies share; -1 for a row without any."""
        return self.state.duplicate_group

    @property
    def duplicate_conflict(self) -> np.ndarray:
        """Whether the row's duplicate group holds more than one label."""
        return self.state.duplicate_conflict

    @property
    def is_reviewed(self) -> np.ndarray:
        return self.state.is_reviewed

    @cached_property
    def is_dropped(self) -> np.ndarray:
        return self.is_reviewed & (self.state.answers == DROPPED)

    @property
    def _codes(self) -> np.ndarray:
        return self.state.labels.codes

    @property
    def is_changed(self) -> np.ndarray:
        """Where ``labels`` replaces a label. For classes and numbers, the flagged rows."""
        return self.is_issue

    @cached_property
    def labels(self) -> Any:
        """y in the form given, with the reviews applied, and the other changed rows replaced."""
        return self.state.labels.as_given(self._cleaned, self.index)

    @cached_property
    def suggested(self) -> Any:
        """The most probable other label for a flagged or unlabelled row; else the given one."""
        return self.state.labels.as_given(self._suggested, self.index)

    @property
    def has_suggestion(self) -> np.ndarray:
        return self.is_issue | (self._codes == UNLABELLED)

    @cached_property
    def _cleaned(self) -> np.ndarray:
        return self._relabelled(self.is_changed | (self.is_reviewed & (self._codes == UNLABELLED)))

    @cached_property
    def _suggested(self) -> np.ndarray:
        return self._relabelled(self.has_suggestion)

    def _relabelled(self, changed: np.ndarray) -> np.ndarray:
        labels = self.state.labels.replaced(changed, self.verdicts.alternative)
        return self.state.labels.without_labels(labels, np.flatnonzero(self.is_dropped))

    def to_review(self, n: int) -> np.ndarray:
        """The positions of the ``n`` rows to review next; fewer if no more are left.

        Most are those whose reviews should remove the most errors. The others are drawn at random,
        to measure the noise. Review them in order, and stop whenever you like.
        """
        check_count("n", n, least=0)
        return self.state.pick(n, self.features)

    def with_reviews(self, rows: Any, labels: Any) -> Self:
        """A new result that has learnt from these reviews and all earlier ones.

        Parameters
        ----------
        rows : positions, or a mask
        labels : one for each of those rows
            The true label, which may be the given one, another class or a new one. None or NaN
            drops the row. A later review of a row replaces an earlier one.
        """
        return self.with_decisions(*read_reviews(rows, labels, self.state.labels))

    def with_decisions(
        self, new: Reviews, labels: Labels, rounds: Sequence[Round] | None = None
    ) -> Self:
        """``with_reviews``, for what the review page and its files hold."""
        features = self._require_features() if labels.are_classes else self.features
        state = self.state.learn(new, labels, features, rounds)
        return replace(self, state=state).with_threshold(self.threshold)

    def _require_features(self) -> Features:
        if self.features is None:
            raise ValueError(
                "Learning from reviews, and check, need X. Open with annreg.load(path, X=X)."
            )
        return self.features

    def features_for(self, raw: np.ndarray, resources: Options) -> Features:
        post = self.posterior
        return Features(
            raw, post.metric, self.fingerprint, post.own_neighbors, post.distances, resources
        )

    @cached_property
    def sample_weight(self) -> np.ndarray:
        """The probability that the given label is right, for training on y. 0 without a label."""
        return (1 - self.error_probability) * (self._codes != UNLABELLED)

    @property
    def noise_rate(self) -> float:
        """The estimated fraction of the first labels that are wrong, trusted ones apart.

        Until there is a ``noise_rate_interval``, it is only a floor.
        """
        return self.state.noise_rate

    @property
    def noise_rate_interval(self) -> tuple[float, float] | None:
        """Holds the true rate with 95% confidence. None until ``to_review``'s rows measure it."""
        return self.state.measured.interval if self.state.measured else None

    @cached_property
    def expected_wrong(self) -> float:
        """How many of ``labels`` are still wrong. Like ``noise_rate``, a floor until measured."""
        return self.state.expected_wrong(self.is_changed)

    def confused_pairs(self, n: int = 10) -> list[ConfusedPair]:
        """The commonest changes among the flagged rows."""
        changed = np.flatnonzero(self.is_changed & ~self.is_dropped)
        classes = self.state.labels.classes
        pairs = self.state.commonest_changes(changed, n)
        named = ((unboxed(classes[[given, new]]).tolist(), count) for given, new, count in pairs)
        return [ConfusedPair(given, new, count) for (given, new), count in named]

    def by(self, values: Any) -> "pd.DataFrame":
        """The noise for each distinct value, such as a source or an annotator, noisiest first."""
        shared_index(X=self.index is not None and self.index.to_series(), values=values)
        return noise_by(values, self.state, self.is_issue)

    @property
    def order_p_value(self) -> float:
        """Small if rows that lie close in the data's order are alike, as under drift or sorting."""
        self.posterior.require_own_neighbors("order_p_value")
        return self.posterior.audit.order_p_value

    def ranking(self) -> np.ndarray:
        """The rows that could be flagged and are not yet reviewed, most suspect first."""
        order = np.argsort(-self.error_probability, kind="stable")
        return order[((self.error_probability > 0) & ~self.is_reviewed)[order]]

    def with_threshold(self, threshold: float) -> Self:
        """The same findings, flagging where ``error_probability`` exceeds ``threshold``."""
        check_threshold(threshold)
        is_issue = (self.error_probability > threshold) | self._is_corrected
        return replace(self, is_issue=is_issue, threshold=threshold)

    def with_top(self, n: int) -> Self:
        """The same findings, flagging the ``n`` most suspect rows beside the corrected ones."""
        check_count("n", n, least=0)
        is_issue = self._is_corrected
        is_issue[self.ranking()[:n]] = True
        return replace(self, is_issue=is_issue)

    @property
    def _is_corrected(self) -> np.ndarray:
        return self.is_reviewed & (self.error_probability > 0)

    def explain(self, i: int, n_neighbors: int = 10) -> Explanation:
        """The neighbours behind the verdict on the row at position ``i``."""
        if not -len(self) <= i < len(self):
            raise IndexError(f"There is no row {i}: positions run from 0 to {len(self) - 1}.")
        near = self.posterior.neighbors[i, :n_neighbors]
        near, given = near[near >= 0], self.state.labels.given
        verdict = given[i], self._suggested[i], float(self.error_probability[i])
        evidence = (
            near,
            self._labels_of_neighbors(i, near),
            self.posterior.distances[i, : len(near)],
        )
        return Explanation(i % len(self), *verdict, *evidence, self.details(i % len(self)))

    def _labels_of_neighbors(self, i: int, near: np.ndarray) -> np.ndarray:
        return self.state.labels.given[near]

    def details(self, row: int) -> list[tuple[str, str]]:
        """What else bears on a row under this task, as names and values for people to read."""
        return []

    def columns(self) -> dict[str, np.ndarray]:
        """The columns of ``to_frame``."""
        return {
            "row": np.arange(len(self)),
            "label": self.state.labels.given,
            "is_issue": self.is_issue,
            "error_probability": self.error_probability,
            "suggested": self._suggested,
            "cleaned": self._cleaned,
            "outlier_score": self.outlier_score,
            "duplicate_group": self.duplicate_group,
            "duplicate_conflict": self.duplicate_conflict,
            "is_outlier": self.is_outlier,
            "sample_weight": self.sample_weight,
        }

    def to_frame(self) -> "pd.DataFrame":
        """A row for each row of X, under its pandas index if it had one."""
        import pandas as pd

        return pd.DataFrame(self.columns(), index=self.index)

    def report(
        self,
        path: str | os.PathLike[str] = "report.html",
        *,
        texts: Any = None,
        images: Any = None,
        ids: Any = None,
        n_suspects: int = defaults.REPORT_ROWS,
    ) -> Path:
        """Write one self-contained HTML page on which to review rows without a server.

        It holds the ``n_suspects`` most suspect rows or, once there are reviews, as many that
        ``to_review`` picks, and a fifth as many of each other list. ``texts``, ``images`` (paths
        of files) and ``ids`` have an entry for each row.
        """
        from annreg.review.contents import Contents
        from annreg.review.report import write_report

        check_count("n_suspects", n_suspects)
        return write_report(self, Contents.of(self, texts, images, ids), n_suspects, Path(path))

    def review(
        self,
        *,
        texts: Any = None,
        images: Any = None,
        ids: Any = None,
        folder: str | os.PathLike[str] = ".",
        port: int = 0,
        open_browser: bool = True,
    ) -> Self:
        """Review rows in a browser, and return the result that has learnt from the decisions.

        It returns when you press Finish or interrupt it. Each decision is saved at once to a file
        in ``folder``, from which a later call on the same data goes on. ``texts``, ``images`` and
        ``ids`` are as for ``report``. Port 0 is any free one.
        """
        from annreg.review.contents import Contents
        from annreg.review.journal import Journal
        from annreg.review.server import listen, serve
        from annreg.review.session import Session

        if self.state.labels.are_classes:
            self._require_features()
        contents = Contents.of(self, texts, images, ids)
        journal = Journal(Path(folder), contents.name, contents.spelling(self))
        with listen(port) as listener, journal, Session(self, contents, journal) as session:
            serve(session, listener, open_browser)
            return session.result()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that :func:`annreg.load` opens."""
        header, entries = self.posterior.to_archive()
        state_header, state_entries = state_to_archive(self.state, self.posterior)
        header |= state_header | {
            "kind": "LabelIssues",
            "index_levels": getattr(self.index, "nlevels", 0),
            "fingerprint": self.fingerprint,
            "threshold": float(self.threshold),
            "warnings": list(self.warnings),
        }
        entries |= state_entries | schema.entries_of(self, schema.ISSUES) | self._own_entries()
        write_archive(path, header, entries | index_entries(self.index))

    def _own_entries(self) -> dict[str, np.ndarray]:
        return {}

    @classmethod
    def _own_fields(cls, archive: Archive) -> dict[str, Any]:
        return {}

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        posterior, header = Posterior.from_archive(archive), archive.header
        return cls(
            posterior=posterior,
            state=state_from_archive(archive, posterior),
            threshold=header.get("threshold", defaults.THRESHOLD),
            index=read_index(archive),
            fingerprint=header.get("fingerprint"),
            warnings=header.get("warnings", ()),
            **cls._own_fields(archive),
            **schema.fields_from(archive, schema.ISSUES),
        )

    def summary(self) -> dict[str, Any]:
        """What ``print`` shows, as plain values."""
        return self._summary().to_dict()

    def table(self) -> TitledRows:
        return self._summary().table()

    def _summary(self) -> Summary:
        return Summary(
            self.posterior,
            self.state,
            self.is_issue,
            self.is_changed,
            self.confused_pairs(),
            self.warnings,
            self.is_outlier,
        )
