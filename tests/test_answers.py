"""Decisions that were made in Label Studio or a spreadsheet."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from annreg.cli.main import main
from tests.driving import HOSTILE

NAMES = np.array([HOSTILE, "007", "b", "c", "d"])


@pytest.fixture(autouse=True)
def data(in_scratch, noisy):
    X, y, _ = noisy
    columns = {"id": np.arange(len(y)) + 10, "e": list(X), "label": NAMES[y], "text": "some text"}
    pd.DataFrame(columns).to_parquet("data.parquet")


def apply(name):
    return main(["clean", "data.parquet", "-o", "out.parquet", "--json", "--decisions", name])


def decided():
    out = pd.read_parquet("out.parquet").fillna("none")
    return out.label[out.decision != ""].to_dict()


def annotation(choice, control="label", **more):
    result = {
        "from_name": control,
        "to_name": "text",
        "type": "choices",
        "value": {"choices": [choice]},
    }
    return {"result": [result], "was_cancelled": False, **more}


def test_tasks_go_out_and_their_answers_measure_the_noise(noisy, capsys):
    assert (
        main(["clean", "data.parquet", "--label-studio", "tasks.json", "--report-rows", "60"]) == 0
    )
    tasks, config = json.loads(Path("tasks.json").read_text()), ElementTree.parse("tasks.xml")
    offered = [each.get("value") for each in config.findall("Choices[@name='label']/Choice")]
    assert sorted(offered) == sorted(NAMES)
    truth = {}
    for task in tasks:
        assert task["predictions"][0]["result"][0]["value"]["choices"][0] in offered
        row = task["data"]["annreg_row"]
        truth[row] = NAMES[noisy[2][row]]
        task["annotations"] = [annotation(truth[row])]
    Path("export.json").write_text(json.dumps(tasks))
    capsys.readouterr()
    assert apply("export.json") == 0
    assert (len(truth), decided()) == (60, truth)
    assert json.loads(capsys.readouterr().out)["noise_rate_interval"]

    tasks[3]["data"]["annreg_fingerprint"] = "other"
    Path("export.json").write_text(json.dumps(tasks))
    assert apply("export.json") == 2


def test_skips_ties_and_drops_in_a_project_of_ones_own():
    b, c = annotation("b", "topic"), annotation("c", "topic")
    annotations = [
        [],
        [b | {"was_cancelled": True}],
        [b, c],
        [b, c, c],
        [b | {"ground_truth": True}, c, c],
        [annotation("Drop this row", "drop")],
    ]
    tasks = [
        {"id": 99 - row, "data": {"id": row + 10}, "annotations": each}
        for row, each in enumerate(annotations)
    ]
    Path("export.json").write_text(json.dumps(tasks))
    assert apply("export.json") == 0
    assert decided() == {3: "c", 4: "b", 5: "none"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "ID;Label\n12;007\n11;\n13;b\n"),
        ("a.tsv", "id\tverdict\n12\t007\n13\tb\n"),
        ("a.csv", "row,label\n2.0,007\n3.0,b\n"),
        ("a.csv", "annreg_row,id,label\n2,1,007\n3,2,b\n"),
        ("a.jsonl", '{"id": 12, "label": "007"}\n{"id": 13.0, "label": "b"}'),
        ("a.json", '[{"id": 12, "label": "007"}, {"id": 13, "label": "b"}]'),
    ],
)
def test_any_table_of_id_and_label(name, content):
    Path(name).write_text(content)
    assert apply(name) == 0
    assert decided() == {2: "007", 3: "b"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,label\n5,b\n", "no row with id '5'"),
        ("key,label\n12,b\n", "needs a column 'id'"),
        ("id,a,b\n12,b,c\n", "needs a column 'label'"),
        ("id,label\n,b\n", "without id"),
    ],
)
def test_tables_that_do_not_fit(content, message, capsys):
    Path("a.csv").write_text(content)
    assert apply("a.csv") == 2
    assert message in capsys.readouterr().err
