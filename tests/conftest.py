import gc
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.request import urlopen

import matplotlib
import numpy as np
import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright
from sklearn.feature_extraction.text import HashingVectorizer

import annreg
from annreg.cli.main import main
from annreg.embedding import models
from annreg.inputs.images import read_image
from tests.driving import LINK, find_chromium
from tests.samples import blobs, spoil

matplotlib.use("Agg")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("quick")
gc.set_threshold(50_000)  # Imports and numba's compiler make many objects, and little garbage.


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would go through all that the tests have imported.


@pytest.fixture(scope="session")
def noisy():
    """X, labels with 10% noise, and the true labels."""
    X, truth = blobs(1500, n_classes=5)
    return X, spoil(truth, 0.1), truth


@pytest.fixture(scope="session")
def found(noisy):
    return annreg.find_label_issues(*noisy[:2])


@pytest.fixture(scope="module")
def chromium():
    if not (path := find_chromium()):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def browser(chromium):
    """A fresh profile, in which no script may fail."""
    context, failures = chromium.new_context(), []
    context.set_default_timeout(20_000)
    context.on("weberror", lambda error: failures.append(error.error))
    yield context
    context.close()
    assert not failures


@pytest.fixture
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ANNREG_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def stand_in_models(own_cache, monkeypatch):
    """In place of models that would be downloaded. Gives the list of all that they embed."""
    embedded = []

    def encoder(vector_of):
        def encode(items):
            embedded.extend(items)
            return list(map(vector_of, items))

        return lambda model: encode

    words = HashingVectorizer(n_features=256)

    def pixels(item):
        image = read_image(item, 8)
        return image and np.asarray(image.resize((8, 8)), np.float32).ravel()

    monkeypatch.setattr(models, "identity_of", str)
    monkeypatch.setattr(
        models, "text_encoder", encoder(lambda text: words.transform([text]).toarray()[0])
    )
    monkeypatch.setattr(models, "image_encoder", encoder(pixels))
    return embedded


@pytest.fixture
def review_without_page(monkeypatch, capsys):
    """Runs `annreg review` in this process, for one request. Gives its answer, and the notes."""

    def run(arguments, name="status", **request):
        answers = []

        def ask(session, listener, open_browser):
            answers.append(session.answer(name, json.dumps(request).encode()))

        monkeypatch.setattr("annreg.cli.review.serve", ask)
        assert main(["review", *arguments]) == 0
        return *answers, capsys.readouterr().err

    return run


@pytest.fixture
def serve(capsys, tmp_path):
    """Runs ``found.review`` in a thread. Gives its link, and a function that ends it."""
    started = []

    def start(found, **options):
        options = {"folder": tmp_path, "open_browser": False} | options
        future, printed = pool.submit(found.review, **options), ""
        while not (link := LINK.search(printed := printed + capsys.readouterr().err)):
            with suppress(TimeoutError):
                future.result(0.02)  # Raises if it failed.

        def finish():
            if not future.done():
                with suppress(OSError):  # The page's own button may have ended it just now.
                    urlopen(link[0].replace("/?", "/api/finish?"), b"{}").close()
            return future.result()

        started.append(finish)
        return link[0], finish

    with ThreadPoolExecutor() as pool:
        yield start
        for finish in started:
            finish()
