"""The result of ``find_label_issues``."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy.sparse

from annreg import defaults
from annreg.arrays import dense_probabilities, largest_of_rows, rows_to_csr
from annreg.audit.value import knn_shapley
from annreg.checking.fitted import Fitted
from annreg.checking.reference import Reference
from annreg.cleaning.verdicts import Verdicts
from annreg.display import Table, TitledRows
from annreg.inputs.columns import shared_index
from annreg.inputs.containers import unboxed
from annreg.inputs.labels import UNLABELLED, Labels
from annreg.inputs.options import Options, check_copy_distance, check_count, check_threshold
from annreg.learning.breakdown import noise_by
from annreg.learning.features import Features
from annreg.learning.measuring import Round
from annreg.learning.reviews import DROPPED, Reviews, read_reviews
from annreg.learning.state import ReviewState
from annreg.results import schema
from annreg.results.archive import Archive, write_archive
from annreg.results.batches import AgainstReference, as_reference, check_batch
from annreg.results.explanation import Explanation
from annreg.results.posterior import Posterior
from annreg.results.stored_fit import fitted_entries, read_fitted
from annreg.results.stored_state import state_from_archive, state_to_archive
from annreg.results.summary import ConfusedPair, Summary
from annreg.runtime.blocks import batches

if TYPE_CHECKING:
    import pandas as pd

DENSE_NOISE_CLASSES = 2048  # 32 MB
MIN_COUNTED_BELIEF = 1e-4  # Keeps the noise matrix of many classes sparse.
UNSEEN_CLASS_COUNT = 1e-9  # A class that no row seems to have keeps its own label.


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
    fitted: Fitted | None = None
    against: AgainstReference | None = None  # in a result of check
    features: Features | None = None

    def __len__(self) -> int:
        return len(self.posterior)

    @property
    def verdicts(self) -> Verdicts:
        return self.state.verdicts

    @property
    def error_probability(self) -> np.ndarray:
        """That the given label is wrong. 0 if trusted or unlabelled; 0 or 1 once reviewed."""
        return self.verdicts.error_probability

    @property
    def classes(self) -> np.ndarray:
        """Those of y in order, and then any that reviews added."""
        return unboxed(self.state.labels.classes)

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
        return self.against.is_outlier if self.against else self.posterior.audit.is_outlier

    @property
    def duplicate_of(self) -> np.ndarray:
        """After ``check``: the position of the reference's row that this one copies, or -1."""
        return self.against.duplicate_of if self.against else np.full(len(self), -1)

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

    @cached_property
    def labels(self) -> np.ndarray:
        """y, with the reviews applied, and the other flagged rows replaced by ``suggested``."""
        return self._relabelled(self.is_issue | (self.is_reviewed & (self._codes == UNLABELLED)))

    @cached_property
    def suggested(self) -> np.ndarray:
        """The most probable other label for a flagged or unlabelled row; else the given one."""
        return self._relabelled(self.is_issue | (self._codes == UNLABELLED))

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
        state = self.state.learn(new, labels, self._require_features(), rounds)
        return replace(self, state=state).with_threshold(self.threshold)

    def _require_features(self) -> Features:
        if self.features is None:
            raise ValueError(
                "Learning from reviews, and check, need X. Open with annreg.load(path, X=X)."
            )
        return self.features

    def check(
        self,
        X: Any,
        y: Any = None,
        *,
        copy_distance: float | None = None,
        unlabelled: Any = defaults.UNLABELLED,
    ) -> Self:
        """Judge new rows, such as a later batch or a test split, by these.

        The probabilities follow the new rows' own noise. The result's neighbours and
        ``duplicate_of`` are positions in this data. Without ``y``, each row gets a suggestion.
        The first call prepares this data; after that, the time follows the number of new rows.
        """
        check_copy_distance(copy_distance)
        self.posterior.require_own_neighbors("check")
        reference = self._reference.with_copy_distance(copy_distance)
        resources = self._require_features().resources
        with resources.runner() as runner:
            batch, raw = check_batch(
                reference, self.posterior, self.state.seed, X, y, unlabelled, runner
            )
        for warning in batch.warnings:
            warnings.warn(warning, stacklevel=2)
        is_issue = batch.state.verdicts.error_probability > self.threshold
        found = type(self)(**batch._asdict(), is_issue=is_issue, threshold=self.threshold)
        return replace(found, features=found.features_for(raw, resources))

    @cached_property
    def _reference(self) -> Reference:
        return as_reference(self.posterior, self.state, self._require_features(), self.fitted)

    def features_for(self, raw: np.ndarray, resources: Options) -> Features:
        post = self.posterior
        return Features(
            raw, post.metric, self.fingerprint, post.own_neighbors, post.distances, resources
        )

    @cached_property
    def soft_labels(self) -> np.ndarray:
        """Probabilities of the true class given everything, the row's own label included."""
        instead = "sparse_soft_labels() or top_classes(m)"
        return dense_probabilities(
            self.verdicts.belief,
            self.verdicts.candidates,
            len(self.classes),
            "A dense soft_labels",
            instead,
        )

    def sparse_soft_labels(self) -> scipy.sparse.csr_array:
        """Each row's candidate classes only."""
        return rows_to_csr(
            self.verdicts.belief,
            self.verdicts.candidates,
            self.verdicts.belief > 0,
            len(self.classes),
        )

    def top_classes(self, m: int = 5) -> tuple[np.ndarray, np.ndarray]:
        """Each row's ``m`` most probable true labels, best first, and their probabilities."""
        check_count("m", m)
        belief, columns = largest_of_rows(self.verdicts.belief, self.verdicts.candidates, m)
        return self.classes[columns], belief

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
        return self.state.expected_wrong(self.is_issue)

    @cached_property
    def noise_matrix(self) -> np.ndarray | scipy.sparse.csr_array:
        """P(given label = column | true class = row). Sparse beyond 2,048 classes."""
        size = len(self.classes)
        counts = UNSEEN_CLASS_COUNT * scipy.sparse.eye_array(size, format="csr")
        counted = self.state.counted & ~self.is_dropped
        for rows in batches(len(self)):
            belief, given = self.verdicts.belief[rows], self._codes[rows]
            row, place = np.nonzero((belief > MIN_COUNTED_BELIEF) & counted[rows, None])
            pairs = self.verdicts.candidates[rows][row, place], given[row]
            counts += scipy.sparse.csr_array(
                (belief[row, place].astype(float), pairs), (size, size)
            )
        matrix = (scipy.sparse.diags_array(1 / counts.sum(axis=1)) @ counts).tocsr()
        return matrix.toarray() if size <= DENSE_NOISE_CLASSES else matrix

    def confused_pairs(self, n: int = 10) -> list[ConfusedPair]:
        """The commonest changes among the flagged rows."""
        changed, classes = np.flatnonzero(self.is_issue & ~self.is_dropped), self.classes.tolist()
        pairs = self.state.commonest_changes(changed, n)
        return [ConfusedPair(classes[given], classes[new], count) for given, new, count in pairs]

    def overlapping_classes(self, n: int | None = None) -> "pd.DataFrame":
        """Pairs of classes, most alike first. An ``overlap`` near 1 means that the features cannot
        tell them apart, as with two names for one class.
        """
        import pandas as pd

        first, second, overlap = (values[:n] for values in self.posterior.audit.overlaps)
        classes = self.posterior.classes
        return pd.DataFrame(
            {"class_a": classes[first], "class_b": classes[second], "overlap": overlap}
        )

    def by(self, values: Any) -> "pd.DataFrame":
        """The noise for each distinct value, such as a source or an annotator, noisiest first."""
        shared_index(X=self.index is not None and self.index.to_series(), values=values)
        return noise_by(values, self.state, self.is_issue)

    @cached_property
    def data_value(self) -> np.ndarray:
        """Each row's share, with its given label, in the accuracy of a nearest-neighbour classifier
        on ``labels`` (KNN-Shapley). A row below 0 does harm.
        """
        self.posterior.require_own_neighbors("data_value")
        is_changed = self.is_issue | (self.is_reviewed & (self._codes == UNLABELLED))
        true = np.where(is_changed, self.verdicts.alternative, self._codes)
        true[self.is_dropped] = true[self.blank_rows] = UNLABELLED
        return knn_shapley(self.posterior.neighbors, self._codes, true)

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
        near, given = near[near >= 0], self.posterior.given.given
        if self.against:
            codes = self.against.neighbor_codes[i, : len(near)]
            labels = np.append(self.posterior.classes.astype(object), np.array(None))[codes]
        else:
            labels = given[near]
        verdict = given[i], self.suggested[i], float(self.error_probability[i])
        return Explanation(
            i % len(self), *verdict, near, labels, self.posterior.distances[i, : len(near)]
        )

    def rows_labelled_as(self, changed: np.ndarray) -> np.ndarray:
        """Positions in y that give each ``changed`` row its best other label, in y's own type."""
        return self.state.labels.rows_labelled_as(changed, self.verdicts.alternative)

    def columns(self) -> dict[str, np.ndarray]:
        """The columns of ``to_frame``."""
        leaks = {"duplicate_of": self.duplicate_of} if self.against else {}
        return {
            "row": np.arange(len(self)),
            "label": self.posterior.given.given,
            "is_issue": self.is_issue,
            "error_probability": self.error_probability,
            "suggested": self.suggested,
            "cleaned": self.labels,
            "outlier_score": self.outlier_score,
            "duplicate_group": self.duplicate_group,
            "duplicate_conflict": self.duplicate_conflict,
            "is_outlier": self.is_outlier,
            "sample_weight": self.sample_weight,
        } | leaks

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
        entries |= state_entries | schema.entries_of(self, schema.ISSUES)
        if self.fitted:
            entries |= fitted_entries(self.fitted)
        if self.against:
            entries |= schema.entries_of(self.against, schema.AGAINST)
        write_archive(path, header, entries | schema.index_entries(self.index))

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        posterior, header = Posterior.from_archive(archive), archive.header
        return cls(
            posterior=posterior,
            state=state_from_archive(archive, posterior),
            threshold=header.get("threshold", defaults.THRESHOLD),
            index=schema.read_index(archive),
            fingerprint=header.get("fingerprint"),
            warnings=header.get("warnings", ()),
            fitted=read_fitted(archive),
            against=AgainstReference(**schema.fields_from(archive, schema.AGAINST))
            if "duplicate_of" in archive
            else None,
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
            self.confused_pairs(),
            self.warnings,
            self.is_outlier,
            self.duplicate_of if self.against else None,
        )
