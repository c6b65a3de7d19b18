"""What the copies of a row say about it.

Copies that agree may be one mistake repeated, and count for nothing. Copies that disagree were
labelled separately, so each is evidence about the others, unless the features simply do not decide
the class. Any copy is evidence for an unlabelled row, and a trusted copy for any row.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse

from annreg.cleaning.model import CleaningModel
from annreg.cleaning.reliability import ramp
from annreg.inputs.dataset import RowMetadata

WRONG_LABEL_ODDS = 0.2  # at least, where copies show that there are wrong labels
TRUSTED_VOTES = 1000.0  # A trusted label outweighs this many others.

# Outvoted labels are wrong if they are this few, in rows or as a fraction of their label's.
FEW_ROWS, FEW_FRACTION = 2, 0.02
# Each pair gives the values at which reliability is 0 and 1.
CORROBORATION = 0.4, 0.7  # the noise rate seen without copies, over the rate among them
# Noise hits all large sets of a class alike. Where the features only make a class likely, the
# rate of other labels varies from set to set, or is high.
LARGE_SET = 10
RATE_VARIATION, HIGH_RATE = (0.7, 0.4), (0.18, 0.12)
VARIATION_MARGIN = 1.0  # standard errors that chance is allowed


@dataclass(frozen=True)
class CopyVotes:
    metadata: RowMetadata
    applies: np.ndarray  # to each row
    reliability: np.ndarray  # of the rows that it applies to
    own_vote: np.ndarray
    votes: scipy.sparse.csr_array  # copy number × class
    majority: np.ndarray  # for each copy number

    @classmethod
    def count(cls, metadata: RowMetadata, trusted: np.ndarray, model: CleaningModel) -> Self | None:
        """None if they apply to no row."""
        copy, label, is_voter = metadata.copy, metadata.label, metadata.vote > 0
        if not is_voter.any():  # New rows cast no vote.
            return None
        n_sets = copy.max() + 1

        def in_set(is_member: np.ndarray) -> np.ndarray:
            return np.bincount(copy, is_member, n_sets)[copy]

        has_trusted = in_set(trusted) > 0
        applies = metadata.copies_conflict() | has_trusted | (in_set(label < 0) > 0)
        applies &= in_set(is_voter) > is_voter
        if not applies.any():
            return None

        own_vote = np.where(trusted, np.float32(TRUSTED_VOTES), is_voter)
        rows = np.flatnonzero((in_set(applies) > 0) | (in_set(is_voter) > 1))
        rows = rows[label[rows] >= 0]
        shape = n_sets, len(model.class_reliability)
        votes = scipy.sparse.csr_array((own_vote[rows], (copy[rows], label[rows])), shape)
        entries, majority = votes.tocoo(), np.zeros(n_sets, np.int32)
        most_votes_last = np.argsort(entries.data, kind="stable")
        majority[entries.row[most_votes_last]] = entries.col[most_votes_last]

        by_label = _label_reliability(metadata, majority, model)
        reliability = np.where(has_trusted, 1, by_label[label])[applies]
        return cls(metadata, applies, reliability, own_vote, votes, majority)

    def add_to(
        self, rows: np.ndarray, candidates: np.ndarray, prior: np.ndarray, likelihood: np.ndarray
    ) -> None:
        """Let each copy's label count as much as all the outside evidence, in place."""
        at = np.flatnonzero(self.applies[rows])
        if not len(at):
            return
        copy, given = self.metadata.copy[rows[at]], self.metadata.label[rows[at], None]
        majority = self.majority[copy]
        lacks_majority = ~(candidates[at] == majority[:, None]).any(axis=1)
        weakest = np.where(candidates[at] == given, np.inf, prior[at]).argmin(axis=1)
        candidates[at[lacks_majority], weakest[lacks_majority]] = majority[lacks_majority]

        is_given = candidates[at] == given
        votes = self.votes[np.repeat(copy, candidates.shape[1]), candidates[at].ravel()]
        prior[at] += votes.reshape(len(at), -1) - is_given * self.own_vote[rows[at], None]
        least = np.where(is_given, 1, WRONG_LABEL_ODDS / (self.votes.shape[1] - 1))
        likelihood[at] = np.maximum(likelihood[at], least)


def _label_reliability(
    metadata: RowMetadata, majority: np.ndarray, model: CleaningModel
) -> np.ndarray:
    """For each label, how far being outvoted by copies shows it to be wrong."""
    n_classes, is_voter = len(model.class_reliability), metadata.vote > 0
    copy, label = metadata.copy[is_voter], metadata.label[is_voter]
    sizes = np.bincount(copy, minlength=len(majority))
    is_outvoted = (sizes[copy] > 1) & (label != majority[copy])
    n_outvoted = np.bincount(copy, is_outvoted, len(majority))
    label_sizes = np.bincount(label, minlength=n_classes)
    few = np.maximum(FEW_ROWS, FEW_FRACTION * label_sizes)
    are_few = np.bincount(label, is_outvoted, n_classes) <= few
    if are_few.all():
        return np.ones(n_classes)

    is_large = sizes >= LARGE_SET
    if n_outvoted[is_large].sum() > n_outvoted.sum() / 2:
        like_noise = _is_one_rate(n_outvoted[is_large], sizes[is_large], majority[is_large])
    else:
        rate_among_copies = n_outvoted.sum() / sizes[sizes > 1].sum()
        like_noise = ramp(model.noise_rate / rate_among_copies, CORROBORATION)
    # A label that prevails nowhere may be a real class that the features do not show.
    prevails = np.bincount(majority[is_large], minlength=n_classes) > 0
    return np.maximum(are_few, like_noise * np.maximum(prevails, model.class_reliability))


def _is_one_rate(n_outvoted: np.ndarray, sizes: np.ndarray, majority: np.ndarray) -> np.ndarray:
    """From 0 to 1: whether the sets of each class have other labels at one low rate."""
    rate = np.bincount(majority, n_outvoted)[majority] / np.bincount(majority, sizes)[majority]
    binomial_variance = sizes * rate * (1 - rate)
    observed = np.sum((n_outvoted - sizes * rate) ** 2)
    by_chance = binomial_variance.sum() + VARIATION_MARGIN * np.sqrt(
        2 * np.sum(binomial_variance**2)
    )
    variation = np.sqrt(max(observed - by_chance, 0) / np.sum((sizes * rate) ** 2))
    return ramp(variation, RATE_VARIATION) * ramp(n_outvoted.sum() / sizes.sum(), HIGH_RATE)
