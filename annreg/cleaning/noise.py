"""How labels go wrong: evenly or by pairs of classes, and perhaps more often on ambiguous rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from annreg.cleaning.evidence import Evidence
from annreg.cleaning.flips import FlipCounts, Odds

# However hard the row, no wrong label is likelier than the right one.
MAX_BOOSTED_ODDS = 0.8


class Level(NamedTuple):
    """Multiplies the odds of a wrong label."""

    log_scale: float
    growth: float = 0.0  # of that logarithm, from the clearest rows to the most ambiguous

    def factor(self, ambiguity: np.ndarray) -> np.ndarray:
        return np.exp(self.log_scale + self.growth * (ambiguity - 0.5))


@dataclass(frozen=True)
class NoiseModel:
    n_classes: int
    level: Level
    flips: FlipCounts | None = None  # Without them, all wrong labels are equally likely.
    label_factors: np.ndarray | None = None  # on the odds of getting each label wrongly

    def odds(self, evidence: Evidence, ambiguity: np.ndarray) -> Odds:
        given = np.maximum(evidence.given, 0)
        if self.flips is None:
            odds = Odds.uniform(evidence.candidates.shape, self.n_classes)
        else:
            odds = self.flips.odds(evidence.candidates, given, evidence.fold)
        odds = odds.times(self.level.factor(ambiguity))
        return (
            odds if self.label_factors is None else adjusted(odds, self.label_factors[given, None])
        )


def adjusted(odds: Odds, factors: np.ndarray | float) -> Odds:
    highest = np.maximum(odds.of_given, MAX_BOOSTED_ODDS)
    return odds._replace(of_given=np.minimum(odds.of_given * factors, highest))
