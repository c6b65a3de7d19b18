"""The examples in the docs run as written, each page as one program."""

import os
import re
import runpy
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from annreg.cli.main import main

DOCS = Path(__file__).parents[1] / "docs"
EXAMPLE = re.compile(r"^```(python|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in sorted(DOCS.glob("*.md")) if EXAMPLE.search(page.read_text("utf-8"))]


class WordCounter:
    """Stands in for a model that would have to be downloaded."""

    def __init__(self, name):
        pass

    def encode(self, texts):
        return TfidfVectorizer().fit_transform(texts).toarray()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if not os.environ.get("ANNREG_TEST_DOWNLOADS"):
        stand_in = SimpleNamespace(SentenceTransformer=WordCounter)
        monkeypatch.setitem(sys.modules, "sentence_transformers", stand_in)
    names = {"__name__": "__main__"}
    for language, code in EXAMPLE.findall(page.read_text("utf-8")):
        if language == "bash":
            assert main(shlex.split(code)[1:]) == 0
        else:
            exec(compile(code, page.name, "exec"), names)
    assert "annreg" in names


def test_the_papers_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(DOCS / "examples" / "paper_figures.py"))
    assert {path.name for path in tmp_path.iterdir()} == {"figure-1.png", "figure-2.png"}
