"""The examples in the README and the docs run as written, each page as one program."""

import os
import re
import runpy
import shlex
from pathlib import Path

import pandas as pd
import pytest

import annreg
from annreg.cli.main import main

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
EXAMPLE = re.compile(r"^```(python|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in sorted(DOCS.glob("*.md")) if EXAMPLE.search(page.read_text("utf-8"))]


@pytest.fixture(autouse=True)
def reviewer_finishes_at_once(monkeypatch):
    def finish(session, listener, open_browser):
        session.answer("finish", b"{}")

    for module in "cli.review", "review.server":
        monkeypatch.setattr(f"annreg.{module}.serve", finish)


def run_examples(page, names):
    for language, code in EXAMPLE.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("annreg "):  # The others install, or are comments.
                assert main(shlex.split(line, comments=True)[1:]) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch, own_cache, request):
    monkeypatch.chdir(tmp_path)
    if not os.environ.get("ANNREG_TEST_DOWNLOADS"):
        request.getfixturevalue("stand_in_models")
    names = {"__name__": "__main__"}
    run_examples(page, names)
    assert "annreg" in names


def test_the_readme(noisy, stand_in_models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y, truth = noisy
    pd.DataFrame({"embedding": list(X), "label": y}).to_parquet("data.parquet")
    texts = [f"topic{label} word{row % 50}" for row, label in enumerate(truth)]
    pd.DataFrame({"text": texts, "label": y}).to_csv("tickets.csv", index=False)
    names = {"X": X, "y": y.copy(), "true_labels": truth, "ask": lambda rows: truth[rows]}
    run_examples(ROOT / "README.md", names)
    assert isinstance(names["found"], annreg.LabelIssues)
    assert (names["found"].labels == truth).mean() > 0.99
    assert (pd.read_parquet("fixed.parquet").label == truth).mean() > 0.99


def test_the_papers_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(DOCS / "examples" / "paper_figures.py"))
    assert {path.name for path in tmp_path.iterdir()} == {"figure-1.png", "figure-2.png"}
