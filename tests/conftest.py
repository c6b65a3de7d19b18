import matplotlib
import pytest
from hypothesis import settings

import annreg
from tests.samples import blobs, spoil

matplotlib.use("Agg")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def noisy():
    """X, labels with 10% noise, and the true labels."""
    X, truth = blobs(1500, n_classes=5)
    return X, spoil(truth, 0.1), truth


@pytest.fixture(scope="session")
def found(noisy):
    return annreg.find_label_issues(*noisy[:2])
