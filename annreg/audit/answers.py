"""What the sums say about a data set as a whole. Each answer is computed when it is first asked."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from annreg.audit.order import order_p_value
from annreg.audit.outliers import OutlierScale
from annreg.audit.overlap import Overlaps, class_overlaps
from annreg.engines.sums import KernelSums
from annreg.inputs.labels import Labels


@dataclass(frozen=True)
class Audit:
    sums: KernelSums
    labels: Labels

    @cached_property
    def is_outlier(self) -> np.ndarray:
        return OutlierScale.fit(self.sums).flags(self.sums)

    @cached_property
    def overlaps(self) -> Overlaps:
        return class_overlaps(self.sums, self.labels.codes, len(self.labels.classes))

    @cached_property
    def order_p_value(self) -> float:
        return order_p_value(self.sums.neighbors)
