"""From texts and images to vectors, and on to corrected data."""

import json
import os
import sys
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import annreg
from annreg.cli.main import main
from annreg.embedding import models

pytestmark = pytest.mark.usefixtures("in_scratch")
needs_models = pytest.mark.skipif(
    not os.environ.get("ANNREG_TEST_DOWNLOADS"), reason="downloads models"
)
TOPICS = {
    "lost": ["I lost my {}", "My {} is lost", "I think I lost the {}", "Help, lost my {}"],
    "fees": ["What fee has a {}?", "Is there a fee for a {}?", "The {} fee", "Why a {} fee?"],
}
THINGS = ["card", "wallet", "phone", "pass", "token", "ticket", "key", "badge", "voucher", "cheque"]


def tickets():
    rows = [
        (form.format(thing), topic)
        for topic in TOPICS
        for form in TOPICS[topic]
        for thing in THINGS
    ]
    return pd.DataFrame(rows, columns=["body", "intent"]).assign(length=lambda t: t.body.str.len())


def write_pictures():
    """Stripes and plain colours. One striped picture lies in the wrong folder."""
    rng = np.random.default_rng(0)
    for number in range(40):
        is_striped = number % 2
        pixels = np.full((64, 64, 3), rng.integers(200, 256, 3)) - rng.integers(
            40, size=(64, 64, 3)
        )
        pixels[np.arange(64) // 8 % 2 == 0] *= 1 - is_striped
        folder = Path("pictures", "striped" if is_striped and number != 1 else "plain")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.PNG")
    Path("pictures/plain/broken.jpg").write_bytes(b"no picture")
    Path("pictures/plain/.DS_Store").touch()


def correct_tickets(*options):
    table = tickets()
    table.assign(intent=["fees", *table.intent[1:]]).to_csv("tickets.csv", index=False)
    command = [
        "clean",
        "tickets.csv",
        "--label-column",
        "intent",
        "--embed",
        "body",
        "--corrected",
        "out.csv",
    ]
    assert main([*command, *options]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), table)


def correct_pictures(capsys):
    write_pictures()
    assert main(["clean", "pictures", "--corrected", "out.csv", "--report", "report.html"]) == 0
    assert "1 images cannot be read, such as" in capsys.readouterr().err
    labels = pd.read_csv("out.csv", index_col="image_path").label
    assert [path for path, label in labels.items() if not path.startswith(label)] == ["plain/1.PNG"]


def test_each_item_is_embedded_once_for_each_model(stand_in_models):
    first = annreg.embed(["a cat", "dogs", "a cat"])
    second = annreg.embed(pd.Series(["dogs", "birds", "a cat"], [5, 4, 3]))
    assert sorted(stand_in_models) == ["a cat", "birds", "dogs"]
    assert_array_equal(first, second[[2, 0, 2]])
    annreg.embed(["dogs"], "other")
    annreg.embed(["dogs"], cache=False)
    assert stand_in_models.count("dogs") == 3


def test_an_image_is_known_by_its_content(stand_in_models):
    for name, colour in ("a.png", "red"), ("b.png", "red"), ("a.png", "blue"):
        Image.new("RGB", (9, 9), colour).save(name)
        annreg.embed([Path(name)])
    assert list(map(str, stand_in_models)) == ["a.png", "a.png"]


def test_empty_texts_are_named_and_not_judged(stand_in_models):
    table = tickets()
    with pytest.warns(UserWarning, match="3 texts are empty: rows 0, 1, 2"):
        X = annreg.embed([None, " ", np.nan, *table.body[3:]])
    assert annreg.find_label_issues(X, table.intent).blank_rows.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ("text", "a list"),
        ([], "empty"),
        ([["a"]], "Join"),
        (["a.png"], "All 1 images"),
        ([""], "All"),
    ],
)
def test_mistakes_name_the_cause(stand_in_models, items, message):
    with pytest.raises(ValueError, match=message):
        annreg.embed(items)


def test_without_the_extra_the_error_names_it(monkeypatch, own_cache):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ImportError, match="embed extra"):
        annreg.embed(["a"])


def test_texts_become_a_corrected_table(stand_in_models, capsys):
    correct_tickets()
    correct_tickets()
    assert "0 of them anew" in capsys.readouterr().err


def test_decisions_outlive_the_vectors(stand_in_models, monkeypatch):
    correct_tickets("--label-studio", "tasks.json")
    task = json.loads(Path("tasks.json").read_text())[0]
    Path("export.json").write_text(json.dumps([task | {"annotations": task["predictions"]}]))
    first = models.text_encoder(None)
    monkeypatch.setattr(
        models, "text_encoder", lambda _: lambda texts: [2 * x for x in first(texts)]
    )
    correct_tickets("--no-cache", "--decisions", "export.json")


def test_a_folder_of_class_folders(stand_in_models, capsys):
    correct_pictures(capsys)
    Path("splits").mkdir()
    Path("pictures").rename("splits/train")
    assert main(["clean", "splits"]) == 2
    assert "splits/train" in capsys.readouterr().err


def test_images_inside_a_hugging_face_dataset(stand_in_models):
    write_pictures()
    paths = sorted(Path("pictures").glob("*/*.PNG"))
    columns = {"image": list(map(str, paths)), "label": [path.parent.name for path in paths]}
    datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image()).save_to_disk("in")
    assert (
        main(
            [
                "clean",
                "in",
                "--embed",
                "image",
                "--corrected",
                "out",
                "-o",
                "f.csv",
                "--report",
                "r.html",
            ]
        )
        == 0
    )
    out = datasets.load_from_disk("out")
    assert (out["label"][:].count("striped"), out[0]["image"].size) == (20, (64, 64))
    assert "data:image/webp" in Path("r.html").read_text()
    assert annreg.embed(out["image"]).any(axis=1).all()


@needs_models
def test_a_real_text_model(own_cache):
    from sentence_transformers import SentenceTransformer

    correct_tickets()
    texts, network = tickets().body, SentenceTransformer(annreg.defaults.TEXT_MODEL)
    network.save("folder")
    for model in None, "folder":
        assert_allclose(annreg.embed(texts, model), network.encode(list(texts)), atol=1e-5)
    with pytest.raises(ValueError, match="Cannot load the model"):
        annreg.embed(texts, "./no folder")


@needs_models
def test_a_real_image_model(own_cache, capsys):
    correct_pictures(capsys)
    assert annreg.embed([Image.new("L", (5, 1)), Image.new("RGBA", (3, 3))]).shape == (2, 384)
