"""The result for several annotators."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from annreg.inputs.annotations import Annotations, Consensus
from annreg.inputs.labels import UNLABELLED, label_text
from annreg.inputs.messages import listing
from annreg.inputs.options import check_count
from annreg.results.class_issues import ClassIssues
from annreg.results.summary import Summary
from annreg.runtime.blocks import batches
from annreg.runtime.workspace import require_memory

if TYPE_CHECKING:
    import pandas as pd

# An annotator's quality is drawn toward the overall one by this many answers.
SHRINKAGE_ANSWERS = 5
NAMED_ANNOTATORS, SHOWN_ANSWERS = 3, 20


@dataclass(frozen=True, repr=False, eq=False)
class AnnotatorIssues(ClassIssues):
    """``labels`` is the consensus. A flagged row keeps it, since nothing else is likelier."""

    @property
    def _annotations(self) -> Annotations:
        assert isinstance(self.state.labels, Consensus)
        return self.state.labels.annotations

    @cached_property
    def is_changed(self) -> np.ndarray:
        """Where reviews have changed the first consensus."""
        verdicts = self.verdicts
        is_overtaken = verdicts.belief_in(verdicts.alternative) > verdicts.belief_in(self._codes)
        return (is_overtaken | self.is_dropped) & (self._codes != UNLABELLED)

    @property
    def has_suggestion(self) -> np.ndarray:
        return self.is_changed | (self._codes == UNLABELLED)

    @cached_property
    def error_probability(self) -> np.ndarray:
        """That the consensus is wrong. 0 if trusted, reviewed or without any answer."""
        of_other = 1 - self.verdicts.belief_in(self.verdicts.alternative).astype(np.float64)
        error = np.where(self.is_changed, np.maximum(of_other, 0), self.verdicts.error_probability)
        return error * ~self.is_reviewed

    @cached_property
    def sample_weight(self) -> np.ndarray:
        """The probability that the consensus is right, for training on ``labels``."""
        has_label = ((self._codes != UNLABELLED) | self.is_reviewed) & ~self.is_dropped
        return (1 - self.error_probability) * has_label

    @cached_property
    def annotators(self) -> "pd.DataFrame":
        """Worst first: ``quality``, the estimated fraction of their answers that are right;
        ``agreement`` with the consensus; and ``n_answers``.
        """
        import pandas as pd

        answers, size = self._annotations, len(self._annotations.annotators)
        consensus = np.where(self.is_changed, self.verdicts.alternative, self._codes)
        is_right = np.empty(len(answers.label), np.float32)
        for some in batches(len(is_right)):
            rows = answers.row[some]
            is_answer = self.verdicts.candidates[rows] == answers.label[some, None]
            is_right[some] = np.vecdot(self.verdicts.belief[rows], is_answer)
        n_answers, n_right, n_agreeing = (
            np.bincount(answers.annotator, weights, size)
            for weights in (None, is_right, answers.label == consensus[answers.row])
        )
        quality = (n_right + SHRINKAGE_ANSWERS * is_right.mean()) / (n_answers + SHRINKAGE_ANSWERS)
        has_any = np.where(n_answers, 1, np.nan)
        columns = {
            "quality": quality * has_any,
            "agreement": n_agreeing / (n_answers * has_any),
            "n_answers": n_answers,
        }
        frame = pd.DataFrame(columns, pd.Index(answers.annotators, name="annotator"))
        return frame.sort_values("quality", kind="stable")

    def confusions(self, annotator: Any) -> "pd.DataFrame":
        """true class × answer: the expected numbers of this annotator's answers."""
        import pandas as pd

        answers, classes = self._annotations, self.classes
        if annotator not in (names := answers.annotators.tolist()):
            raise ValueError(f"There is no annotator {annotator!r}, only {listing(names)}.")
        require_memory(
            np.float64().itemsize * len(classes) ** 2, "A table of confusions", "annotators"
        )
        own, counts = answers.annotator == names.index(annotator), np.zeros((len(classes),) * 2)
        rows = answers.row[own]
        np.add.at(
            counts,
            (self.verdicts.candidates[rows], answers.label[own, None]),
            self.verdicts.belief[rows],
        )
        return pd.DataFrame(
            counts, pd.Index(classes, name="true"), pd.Index(classes, name="answer")
        )

    def to_annotate(self, n: int) -> np.ndarray:
        """The positions of the ``n`` rows that most need another opinion, or a first one."""
        check_count("n", n, least=0)
        rows = np.flatnonzero(self.state.is_open)
        return rows[np.argsort(self.verdicts.belief.max(axis=1)[rows], kind="stable")[:n]]

    def details(self, row: int) -> list[tuple[str, str]]:
        answers, labels = self._annotations, self.state.labels
        own = np.arange(answers.starts[row], answers.starts[row + 1])
        codes, counts = np.unique(answers.label[own], return_counts=True)
        lines = []
        for code in codes[np.argsort(-counts, kind="stable")]:
            who = answers.annotators[answers.annotator[own[answers.label[own] == code]]]
            names = ", ".join(map(label_text, who[:SHOWN_ANSWERS].tolist()))
            names += " …" * (len(who) > SHOWN_ANSWERS)
            label = labels.text_of(labels.classes[code])
            lines.append((label, f"{len(who)} of {len(own)} answers, by {names}"))
        return lines

    def columns(self) -> dict[str, np.ndarray]:
        return super().columns() | {"n_answers": np.diff(self._annotations.starts)}

    def _summary(self) -> Summary:
        worst = self.annotators.dropna().head(NAMED_ANNOTATORS).itertuples()
        parts = (
            f"{name} ({quality:.0%} of {count:,} answers)" for name, quality, _, count in worst
        )
        return replace(super()._summary(), remarks=[("least often right", ", ".join(parts))])
