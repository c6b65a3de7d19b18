"""Identical rows and near copies."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from annreg.inputs.dataset import Tags
from annreg.runtime.runner import spans
from annreg.sums.tally import Sums

NEAR_COPY_RATIO = 0.2  # of the usual distance to a row's last neighbour
CHANCE_COPIES = 1e-3
DISPUTED_ODDS = 0.2  # of a wrong label, where copies show that there is one
TRUSTED_COPIES = 1000.0  # A trusted label outweighs this many others.


def linked(a: np.ndarray, b: np.ndarray, n_nodes: int) -> np.ndarray:
    """Each node's connected component, given the edges a–b."""
    if not len(a):
        return np.arange(n_nodes, dtype=np.int32)
    from scipy.sparse.csgraph import connected_components

    graph = scipy.sparse.csr_array((np.ones(len(a), bool), (a, b)), (n_nodes, n_nodes))
    return connected_components(graph, directed=False)[1]


def _near_copy_distance(distances: np.ndarray) -> float:
    """In few dimensions close pairs arise by chance, so the bar falls with the dimension."""
    sample = distances[:: -(-len(distances) // 10_000)]
    last, middle = sample[:, -1], sample[:, (sample.shape[1] - 1) // 2]
    usable = np.isfinite(last) & (middle > 0)
    if not usable.any():
        return 0.0
    inverse_dimension = np.median(np.log2(last[usable] / middle[usable]))
    ratio = min(NEAR_COPY_RATIO, (CHANCE_COPIES / sample.shape[1]) ** inverse_dimension)
    return float(ratio * np.median(last[usable]))


def conflicting(group: np.ndarray, label: np.ndarray) -> np.ndarray:
    """For each row, whether its group holds two different labels."""
    some_label = np.full(group.max() + 1, -1, np.int32)
    some_label[group[label >= 0]] = label[label >= 0]
    mixed = np.zeros(len(some_label), bool)
    mixed[group[(label >= 0) & (label != some_label[group])]] = True
    return mixed[group]


def duplicate_groups(sums: Sums, tags: Tags) -> tuple[np.ndarray, np.ndarray]:
    """Group numbers from 0, or -1 for a row on its own; and where a group's labels conflict."""
    bar, edges = _near_copy_distance(sums.distances), []
    for rows in spans(len(tags.copy), 65536):
        # A few links a row are enough to connect a group.
        row, rank = np.nonzero(sums.distances[rows, :4] <= bar)
        edges.append([tags.copy[rows][row], tags.copy[sums.neighbors[rows][row, rank]]])
    a, b = np.hstack(edges)
    component = linked(a, b, tags.copy.max() + 1)[tags.copy]
    shared = np.bincount(component) > 1
    number = np.where(shared, np.cumsum(shared, dtype=np.int32) - 1, -1)
    return number[component], conflicting(component, tags.label)


@dataclass(frozen=True)
class Disputes:
    """The labels within sets of identical rows that disagree.

    Copies that agree may be one mistake repeated, and count for nothing. Copies that disagree were
    labelled separately, so each is evidence about the others. So is any copy for an unlabelled
    row, and a trusted copy for any row.
    """

    tags: Tags
    disputed: np.ndarray
    weight: np.ndarray
    votes: scipy.sparse.csr_array  # copy number × class
    leader: np.ndarray

    @staticmethod
    def among(tags: Tags, trusted: np.ndarray, n_classes: int) -> "Disputes | None":
        settled = np.zeros(tags.copy.max() + 1, bool)
        settled[tags.copy[trusted | (tags.label < 0)]] = True
        has_company = np.bincount(tags.copy, tags.vote > 0)[tags.copy] > (tags.vote > 0)
        disputed = (conflicting(tags.copy, tags.label) | settled[tags.copy]) & has_company
        if not disputed.any():
            return None
        weight = np.where(trusted, np.float32(TRUSTED_COPIES), tags.vote > 0)
        voters = np.flatnonzero(np.isin(tags.copy, tags.copy[disputed]) & (tags.label >= 0))
        places = tags.copy[voters], tags.label[voters]
        votes = scipy.sparse.csr_array((weight[voters], places), (len(settled), n_classes))
        cells, leader = votes.tocoo(), np.zeros(len(settled), np.int32)
        by_votes = np.argsort(cells.data, kind="stable")
        leader[cells.row[by_votes]] = cells.col[by_votes]
        return Disputes(tags, disputed, weight, votes, leader)

    def weigh_in(
        self, rows: np.ndarray, candidates: np.ndarray, prior: np.ndarray, likelihood: np.ndarray
    ) -> None:
        """Let each copy's label count as much as all the outside evidence, in place."""
        at = np.flatnonzero(self.disputed[rows])
        if not len(at):
            return
        copy, given = self.tags.copy[rows[at]], self.tags.label[rows[at], None]
        absent = ~(candidates[at] == self.leader[copy, None]).any(axis=1)
        weakest = np.where(candidates[at] == given, np.inf, prior[at]).argmin(axis=1)
        candidates[at[absent], weakest[absent]] = self.leader[copy[absent]]
        is_given = candidates[at] == given
        votes = self.votes[np.repeat(copy, candidates.shape[1]), candidates[at].ravel()]
        prior[at] += votes.reshape(len(at), -1) - is_given * self.weight[rows[at], None]
        likelihood[at] = np.where(is_given, 1, DISPUTED_ODDS / (self.votes.shape[1] - 1))
