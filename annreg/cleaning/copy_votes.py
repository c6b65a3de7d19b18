"""What the copies of a row say about it.

Copies that agree may be one mistake repeated, and count for nothing. Copies that disagree were
labelled separately, so each is evidence about the others. So is any copy for an unlabelled row,
and a trusted copy for any row.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse

from annreg.audit.duplicates import has_conflict
from annreg.inputs.dataset import RowMetadata

WRONG_LABEL_ODDS = 0.2  # where copies show that there are wrong labels
TRUSTED_VOTES = 1000.0  # A trusted label outweighs this many others.


@dataclass(frozen=True)
class CopyVotes:
    metadata: RowMetadata
    applies: np.ndarray  # to each row
    own_vote: np.ndarray
    votes: scipy.sparse.csr_array  # copy number × class
    majority: np.ndarray  # for each copy number

    @classmethod
    def count(cls, metadata: RowMetadata, trusted: np.ndarray, n_classes: int) -> Self | None:
        """None if they apply to no row."""
        copy, label, is_voter = metadata.copy, metadata.label, metadata.vote > 0
        if not is_voter.any():  # New rows cast no vote.
            return None
        n_sets = copy.max() + 1
        has_trusted_or_unlabelled = np.zeros(n_sets, bool)
        has_trusted_or_unlabelled[copy[trusted | (label < 0)]] = True
        has_other_voter = np.bincount(copy, is_voter)[copy] > is_voter
        applies = (has_conflict(copy, label) | has_trusted_or_unlabelled[copy]) & has_other_voter
        if not applies.any():
            return None
        own_vote = np.where(trusted, np.float32(TRUSTED_VOTES), is_voter)
        rows = np.flatnonzero(np.isin(copy, copy[applies]) & (label >= 0))
        votes = scipy.sparse.csr_array(
            (own_vote[rows], (copy[rows], label[rows])), (n_sets, n_classes)
        )
        entries, majority = votes.tocoo(), np.zeros(n_sets, np.int32)
        most_votes_last = np.argsort(entries.data, kind="stable")
        majority[entries.row[most_votes_last]] = entries.col[most_votes_last]
        return cls(metadata, applies, own_vote, votes, majority)

    def add_to(
        self, rows: np.ndarray, candidates: np.ndarray, prior: np.ndarray, likelihood: np.ndarray
    ) -> None:
        """Let each copy's label count as much as all the outside evidence, in place."""
        at = np.flatnonzero(self.applies[rows])
        if not len(at):
            return
        copy, given = self.metadata.copy[rows[at]], self.metadata.label[rows[at], None]
        lacks_majority = ~(candidates[at] == self.majority[copy, None]).any(axis=1)
        weakest = np.where(candidates[at] == given, np.inf, prior[at]).argmin(axis=1)
        candidates[at[lacks_majority], weakest[lacks_majority]] = self.majority[
            copy[lacks_majority]
        ]

        is_given = candidates[at] == given
        votes = self.votes[np.repeat(copy, candidates.shape[1]), candidates[at].ravel()]
        prior[at] += votes.reshape(len(at), -1) - is_given * self.own_vote[rows[at], None]
        likelihood[at] = np.where(is_given, 1, WRONG_LABEL_ODDS / (self.votes.shape[1] - 1))
