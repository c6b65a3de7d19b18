"""Approximate sums over an inverted file, as a block function."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from annreg.inputs.dataset import Dataset
from annreg.inputs.options import Effort
from annreg.runtime.runner import spans, stop_if_cancelled
from annreg.sums.cells import InvertedFile, pack
from annreg.sums.scan import Queries, Scan, scan
from annreg.sums.screen import Scratch
from annreg.sums.tally import Layout, Sums, Tally, sharpness_of


@dataclass(frozen=True)
class ApproxSums:
    index: InvertedFile
    sigma: float
    layout: Layout
    effort: Effort
    new_points: Dataset | None = None  # None for the indexed rows themselves

    def __call__(self, rows: np.ndarray) -> Sums:
        return self.with_work(rows)[0]

    def harder(self, reach: float, resolution: float) -> Self:
        """With the effort multiplied by these factors."""
        return replace(
            self, effort=Effort(self.effort.reach * reach, self.effort.resolution * resolution)
        )

    def with_work(self, rows: np.ndarray) -> tuple[Sums, np.ndarray]:
        """The sums, and how many rows were screened and scored for each query."""
        quantizer, cells = self.index.quantizer, self.index.cells
        scratch = Scratch.allocate(len(quantizer.centroids))
        settings = (
            sharpness_of(self.sigma, np.float32),
            float(self.effort[0]),
            float(self.effort[1]),
        )
        work = np.empty((len(rows), 2), np.int64)
        finished = []
        for part in spans(len(rows), self.layout.block_rows(512)):
            stop_if_cancelled()
            packed, about = self._packed(rows[part])
            vectors = packed * about["step"][:, None]
            sketched, squares = vectors @ quantizer.directions, quantizer.centroid_squares(vectors)
            tally = Tally.start(len(packed), self.layout, np.float32)
            queries = Queries(packed, about, sketched, squares)
            centroids = quantizer.sketched_centroids
            scan(Scan(cells, centroids, queries, tally, scratch, *settings), work[part])
            finished.append(tally.finish(about["label"], self.sigma, self.layout))
        return Sums.joined(finished), work

    def _packed(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.new_points is None:
            at = self.index.position[rows]
            return self.index.cells.packed[at], self.index.cells.about[at]
        vectors = self.new_points.points.take(rows) - self.index.quantizer.origin
        return pack(vectors, self.new_points.tags.take(rows))
