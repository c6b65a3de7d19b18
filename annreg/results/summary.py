"""What a result says about itself. The printed summary, the JSON and the report share it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from annreg.display import TitledRows
from annreg.inputs.labels import UNLABELLED
from annreg.inputs.messages import listing, name_rows
from annreg.learning.state import NEXT_REVIEWS, WORTHWHILE_GAIN, ReviewState
from annreg.results.posterior import Posterior
from annreg.runtime.blocks import strided_sample

FINDINGS = {
    "classes": "labels look wrong",
    "annotators": "consensus labels are in doubt",
    "multilabel": "rows look wrongly labelled",
    "regression": "targets look grossly wrong",
}
PRINTED_PAIRS = 3
NEARLY_ALL, SAMPLED_ROWS = 0.95, 50_000
MIN_BATCH_ROWS = 50  # Fewer new rows may agree with their neighbours this little by chance.
NOTABLE_OVERLAP = 0.8  # Classes that people merely confuse seldom pass 0.7.
NOTABLE_P_VALUE = 0.001  # Every summary makes this test, so chance must seldom pass it.
# The neighbours know nothing if they beat the commonest class by less than this, unless nearly
# all rows have that class.
CHANCE_MARGIN = 0.02
CHANCE_RATIO = 1.03  # likewise for other targets, in the weight that they give a row's own
NOISE_IS_A_FLOOR = (
    "The noise rate is a floor. Mistakes by people, rules or models look like real classes, and "
    "are often three times as many, or far more."
)
NO_SIGNAL = (
    "Neighbours predict the labels no better than chance. Are these the right features, and in the "
    "order of the labels?"
)


class ConfusedPair(NamedTuple):
    given: Any
    suggested: Any
    n_rows: int


@dataclass(frozen=True)
class Summary:
    posterior: Posterior
    state: ReviewState
    is_issue: np.ndarray
    is_changed: np.ndarray
    confused_pairs: list[ConfusedPair]
    warnings: Sequence[str]
    is_outlier: np.ndarray
    duplicate_of: np.ndarray | None = None  # unless the rows were checked against a reference
    remarks: Sequence[tuple[str, str]] = ()  # of the task

    def to_dict(self) -> dict[str, Any]:
        return {
            "headline": self._headline(),
            "can_tell": self._can_tell(),
            "n_rows": len(self.posterior),
            "task": self.state.labels.task,
            "n_classes": len(self.state.labels.choices()),
            "n_issues": int(self.is_issue.sum()),
            "n_unlabelled": int(np.count_nonzero(~self._labelled)),
            "noise_rate": self.state.noise_rate,
            "noise_rate_in_words": self._noise_in_words(),
            "noise_rate_interval": self.state.measured and self.state.measured.interval,
            "n_reviewed": len(self.state.reviews),
            "expected_wrong": self.state.expected_wrong(self.is_changed),
            "expected_gain": self.state.expected_gain(NEXT_REVIEWS),
            "go_on": self._go_on(),
            "caveats": self._caveats(),
            "confused_pairs": [pair._asdict() for pair in self.confused_pairs],
            "near_duplicates": self._duplicates(),
            "n_outliers": int(self.is_outlier.sum()),
            "n_in_reference": self._n_in_reference(),
            "stands_out": dict(self._stands_out()),
            "sigma": self.posterior.sigma,
            "metric": self.posterior.metric,
            "accuracy": asdict(self.posterior.accuracy),
        }

    def table(self) -> TitledRows:
        rows, name = [("noise rate", self._noise_in_words())], self.state.labels.text_of
        if n_reviewed := len(self.state.reviews):
            n_wrong = self.state.expected_wrong(self.is_changed)
            still_wrong = f"{'about' if self.state.measured else 'at least'} {n_wrong:,.0f} labels"
            rows += [("reviewed", f"{n_reviewed:,} rows"), ("still wrong", still_wrong)]
        rows.append(("go on?", self._go_on()))
        for place, pair in enumerate(self.confused_pairs[:PRINTED_PAIRS]):
            change = f"{name(pair.given)} -> {name(pair.suggested)} ({pair.n_rows:,})"
            rows.append(("" if place else "most confused", change))
        if (duplicates := self._duplicates())["n_rows"]:
            counts = (
                "{n_rows:,} rows in {n_groups:,} groups, {n_conflicts:,} with conflicting labels"
            )
            rows.append(("near duplicates", counts.format(**duplicates)))
        rows += self._stands_out()
        rows.append(("kernel", self.posterior.describe_kernel()))
        return self._headline(), rows + [("note", caveat) for caveat in self._caveats()]

    @property
    def _labelled(self) -> np.ndarray:
        return self.posterior.given.codes != UNLABELLED

    @property
    def _unjudged(self) -> np.ndarray:
        return self._labelled & ~self.state.trusted & ~self.state.verdicts.is_judged

    def _can_tell(self) -> bool:
        n_doubted = np.count_nonzero(self._labelled & ~self.state.trusted)
        is_blind = self._lacks_signal() or self._unjudged.sum() > NEARLY_ALL * n_doubted
        return bool(self.is_issue.any() or not is_blind or self.state.labels.task == "annotators")

    def _headline(self) -> str:
        n_flagged, n_rows = np.count_nonzero(self.is_issue), len(self.is_issue)
        if not self._can_tell():
            return f"Cannot tell which of {n_rows:,} labels look wrong"
        finding = FINDINGS[self.state.labels.task]
        return f"{n_flagged:,} of {n_rows:,} {finding} ({n_flagged / n_rows:.1%})"

    def _noise_in_words(self) -> str:
        if self.state.measured is None:
            return f"at least {self.state.noise_rate:.1%}"
        low, high = self.state.measured.interval
        return f"{self.state.noise_rate:.1%} (95% interval {low:.1%} to {high:.1%})"

    def _go_on(self) -> str:
        if not self.state.is_open.any():
            return "No: every row is reviewed or trusted."
        gain, next_reviews = self.state.expected_gain(NEXT_REVIEWS), f"next {NEXT_REVIEWS} reviews"
        if self.state.measured is None:
            return (
                f"Yes: the {next_reviews} from to_review measure the noise. At a guess, they "
                f"remove {gain:,.0f} wrong labels."
            )
        answer = "Yes" if gain >= WORTHWHILE_GAIN else "Hardly"
        return f"{answer}: the {next_reviews} should remove about {gain:,.0f} wrong labels."

    def _duplicates(self) -> dict[str, int]:
        return {
            "n_rows": int(np.count_nonzero(self.state.duplicate_group >= 0)),
            "n_groups": int(self.state.duplicate_group.max() + 1),
            "n_conflicts": len(
                np.unique(self.state.duplicate_group[self.state.duplicate_conflict])
            ),
        }

    def _n_in_reference(self) -> int | None:
        return None if self.duplicate_of is None else int(np.count_nonzero(self.duplicate_of >= 0))

    def _stands_out(self) -> list[tuple[str, str]]:
        audit, labels, remarks = self.posterior.audit, self.posterior.given, [*self.remarks]
        if n_leaked := self._n_in_reference():
            remarks.append(("in the reference", f"{n_leaked:,} rows are copies of its rows"))
        if n_outliers := np.count_nonzero(self.is_outlier):
            remarks.append(("outliers", f"{n_outliers:,} rows lie unusually far from the others"))
        first, second, overlap = (
            audit.overlaps if self.state.labels.task == "classes" else np.empty((3, 0))
        )
        if (n_pairs := np.count_nonzero(overlap > NOTABLE_OVERLAP)) and not self._lacks_signal():
            a, b = map(labels.text_of, labels.classes[[first[0], second[0]]].tolist())
            more = f"; likewise {n_pairs - 1:,} more pairs" if n_pairs > 1 else ""
            remarks.append(("alike classes", f"the features hardly tell {a} from {b}{more}"))
        if self.duplicate_of is None and audit.order_p_value < NOTABLE_P_VALUE:
            remarks.append(("row order", "not random: the data is sorted, or drifts"))
        return remarks

    def _lacks_signal(self) -> bool:
        codes = self.posterior.given.codes[self._labelled]
        if self.duplicate_of is not None and (len(codes) < MIN_BATCH_ROWS):
            return False
        if not self.state.labels.are_classes:
            sample = self.posterior.sums.take(strided_sample(len(self.posterior), SAMPLED_ROWS))
            n_columns = len(self.posterior.classes)
            totals = np.bincount(sample.kept_classes.ravel(), sample.proba.ravel(), n_columns)
            by_chance = totals[codes].mean() / sample.n_rows
            own = np.nanmean(self.posterior.consistency)
            return bool(n_columns > 1 and own < CHANCE_RATIO * by_chance)
        agreement = np.mean(self.posterior.sums.top_class()[self._labelled] == codes)
        by_chance = np.bincount(codes).max() / len(codes)
        return bool(agreement < by_chance + CHANCE_MARGIN < NEARLY_ALL)

    def _caveats(self) -> list[str]:
        caveats = [*self.warnings, self._why_none(), *self._unlabelled(), *self._not_judged()]
        caveats.append(None if self.state.measured else NOISE_IS_A_FLOOR)
        return [caveat for caveat in caveats if caveat]

    def _why_none(self) -> str | None:
        if self.is_issue.any():
            return None
        if len(self.posterior.classes) == 1:
            return f"There is only one {'class' if self.state.labels.are_classes else 'value'}."
        if self.state.trusted[self._labelled].all():
            return "Every label is trusted."
        if self._lacks_signal():
            return NO_SIGNAL
        return (
            f"The highest error probability is {self.state.verdicts.error_probability.max():.2f}. "
            "with_top(n) flags the most doubtful rows anyway."
        )

    def _unlabelled(self) -> list[str]:
        if not (count := np.count_nonzero(~self._labelled & ~self.state.is_reviewed)):
            return []
        caveat = f"{count:,} rows are unlabelled, and each has a suggestion."
        if (marker := self.posterior.given.marker) is not None:
            caveat += (
                f" {marker} was read as no label; unlabelled=None, or --unlabelled none, makes it "
                "a class."
            )
        return [caveat]

    def _not_judged(self) -> list[str]:
        caveats, unjudged = [], self._unjudged
        if len(self.state.blank_rows):
            unjudged[self.state.blank_rows] = False
            caveats.append(
                f"{len(self.state.blank_rows):,} rows are all zero, as failed embeddings are, and "
                f"were not judged: {name_rows(self.state.blank_rows)}."
            )
        codes, classes = self.posterior.given.codes, self.posterior.classes
        sizes = np.bincount(codes[self._labelled], minlength=len(classes))
        n_unjudged = np.bincount(codes[unjudged], minlength=len(classes))
        hidden = np.flatnonzero(n_unjudged > sizes / 2)
        is_by_class = self.state.labels.are_classes and len(classes) > 1
        if is_by_class and len(hidden) and not len(self.state.reviews):
            names = listing([self.state.labels.text_of(label) for label in classes[hidden]])
            caveats.append(
                f"{n_unjudged[hidden].sum():,} rows were not judged, since the features do not "
                f"show their class or it is too small: {names}."
            )
        return caveats
