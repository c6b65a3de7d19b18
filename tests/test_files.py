"""Reading data files: each is read right, or refused with the cause."""

import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from annreg.files import parquet
from annreg.files.csv import table as csv_table
from annreg.files.dataset import read_data
from annreg.files.roles import Columns
from annreg.files.source import TextOptions
from annreg.inputs.features import as_matrix
from annreg.runtime.workspace import Workspace

N_ROWS = 24
X = np.random.default_rng(0).normal(size=(N_ROWS, 3)).round(3)
LABELS = ["cat", "dog", "dog", "fox"] * 6
FEATURES = pd.DataFrame(X, columns=list("abc"))
TABLE = FEATURES.assign(label=LABELS)
SHUFFLED = np.random.default_rng(1).permutation(N_ROWS)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("X.npy", X)
    np.save("y.npy", LABELS)


def read(path, labels_path=None, quotes=True, **columns):
    labels_path = labels_path and Path(labels_path)
    return read_data(
        Path(path),
        labels_path,
        Columns(**columns),
        TextOptions(quotes=quotes),
        Workspace(10**9, None),
        None,
    )


def assert_usual(data):
    assert_array_equal(data.X, X)
    assert data.layout.y.to_pylist() == LABELS


def save(table, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if str(path).endswith(".csv"):
        table.to_csv(path, index=False)
    else:
        pq.write_table(pa.table(table), path)
    return path


def read_lines(lines, **columns):
    """Six labels, from a file whose lines are given between commas."""
    np.save("X.npy", X[:6])
    Path("y.txt").write_text(lines.replace(",", "\n") + "\n")
    return read("X.npy", "y.txt", **columns)


@pytest.mark.parametrize(
    ("lines", "labels"),
    [
        ("y,n,n,y,y,n", "y,n,n,y,y,n"),
        ("y,n,y,n,y,y,n", "n,y,n,y,y,n"),
        ("n,y,n,y,y,n,,", "n,y,n,y,y,n"),
        ("a,y,a,a,b,b,", "a,y,a,a,b,b"),
        ("9,1,1,2,2,1,", "9,1,1,2,2,1"),
        (",a,b,a,b,a", ",a,b,a,b,a"),
        ("label,a,b,a,b,a,", "a,b,a,b,a,"),
        ("label,y,n,n,y,y,n,", "y,n,n,y,y,n"),
        ("Export,,Class,a,b,a,,b,a,b", "a,b,a,b,a,b"),
        ("0,a,b,a,b,a,b", "a,b,a,b,a,b"),
    ],
)
def test_a_list_of_labels_is_aligned(lines, labels):
    assert read_lines(lines).layout.y.fill_null("").to_pylist() == labels.split(",")


@pytest.mark.parametrize("lines", ["y,n,n,y,y,n,", "rare,a,b,a,b,a,", "rare,a,b,a,b,a"])
def test_a_first_line_that_could_be_either_is_refused(lines):
    with pytest.raises(ValueError, match=r"y\.txt.*header or a label"):
        read_lines(lines)


def test_a_header_that_rests_on_an_empty_line_gets_a_warning():
    assert "took 'intent'" in read_lines("intent,a,,a,b,a,b").usage.warnings[0]
    assert not read_lines("intent,a,,a,b,a,b", label="intent").usage.warnings


def test_a_number_is_a_header_of_numbers_only_when_named():
    with pytest.raises(ValueError, match=r"has 7 labels.*--label-column"):
        read_lines("0,1,0,1,1,0,1")
    assert read_lines("0,1,0,1,1,0,1", label="0").layout.y.to_pylist() == list("101101")


@pytest.mark.parametrize("features", ["x.csv", "x.parquet"])
@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("sample_id", np.arange(N_ROWS) ** 2),
        ("File Name", [f"{row}.jpg" for row in range(N_ROWS)]),
        ("patient", SHUFFLED * 1000),
        ("text", [f"Text {row}. Or, {row}.5" for row in range(N_ROWS)]),
    ],
)
def test_files_are_joined_by_a_key_that_they_share(features, key, values):
    save(FEATURES.assign(**{key: values}), features)
    save(pd.DataFrame({key.upper(): values, "intent": LABELS}).iloc[SHUFFLED], "y.csv")
    data = read(features, "y.csv")
    assert_usual(data)
    assert data.usage.matched_by == key


def test_a_key_may_be_a_pandas_range_or_a_uuid():
    FEATURES.rename_axis("sample_id").to_parquet("x.parquet")
    TABLE[["label"]].rename_axis("sample_id").iloc[SHUFFLED].to_csv("y.csv")
    assert_usual(read("x.parquet", "y.csv"))
    ids = [uuid.UUID(int=row) for row in range(N_ROWS)]
    save({"id": pa.array([each.bytes for each in ids], pa.uuid()), "e": list(X)}, "x.parquet")
    save(pd.DataFrame({"id": ids, "label": LABELS}).iloc[SHUFFLED], "y.csv")
    assert_usual(read("x.parquet", "y.csv"))


@pytest.mark.parametrize(
    ("in_features", "in_labels", "message"),
    [
        ({"key": range(N_ROWS)}, {"key": SHUFFLED + 1}, "one to one"),
        ({"key": range(N_ROWS)}, {"key": SHUFFLED // 2}, "one to one"),
        ({"user": np.arange(N_ROWS) // 2}, {"user": SHUFFLED // 2}, "different orders"),
        ({"n": SHUFFLED, "key": SHUFFLED}, {"n": SHUFFLED, "key": SHUFFLED + 1}, "'key' columns"),
        ({}, {"a": X[SHUFFLED, 0]}, "different orders"),
        ({"": range(N_ROWS)}, {"": SHUFFLED}, "pandas index differs"),
        ({"p": SHUFFLED, "q": SHUFFLED}, {"p": SHUFFLED, "q": range(N_ROWS)}, "--id-column"),
    ],
)
def test_files_that_may_be_in_different_orders_are_refused(in_features, in_labels, message):
    save(FEATURES.assign(**in_features), "x.csv")
    save(pd.DataFrame({**in_labels, "label": LABELS}), "y.csv")
    with pytest.raises(ValueError, match=message):
        read("x.csv", "y.csv")


def write_texts(texts, separator, place):
    """As a program that knows nothing of quoting would."""
    rows = [list(TABLE), *TABLE.astype(str).to_numpy().tolist()]
    for row, cells in enumerate(rows, -1):
        cells.insert(place, texts.get(row, "plain") if row >= 0 else "text")
    Path("data.csv").write_text("".join(separator.join(cells) + "\n" for cells in rows))


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("place", [0, 3, 4])
@pytest.mark.parametrize(
    "texts", [{0: '"a'}, {23: '"a'}, {9: '"a', 20: 'a "b" c'}, {9: '"a', 10: 'a 5"'}], ids=str
)
def test_an_unclosed_quote_is_refused_with_its_line(texts, place, separator):
    write_texts(texts, separator, place)
    with pytest.raises(ValueError, match=rf"Line {min(texts) + 2} of data\.csv opens a quote"):
        read("data.csv")
    data = read("data.csv", quotes=False)
    assert_usual(data)
    assert data.carried["text"][min(texts)].as_py() == '"a'


def test_quoted_texts_may_hold_anything(monkeypatch):
    monkeypatch.setattr(csv_table, "PIECE_CHARACTERS", 100)
    texts = ['"a', "one,\r\n\r\ntwo\n", 'a "b"; c', "1,2,3,4,5\nsix"] * 6
    data = read(save(TABLE.assign(text=texts), "data.csv"))
    assert_usual(data)
    assert data.carried["text"].to_pylist() == texts


@pytest.mark.parametrize(
    "table",
    [
        TABLE.set_axis(["x", "y", "z", "species"], axis=1),
        TABLE.set_axis(["a", "Y", "b", "species"], axis=1),
        TABLE.set_axis(["x", "y", "z", "species"], axis=1).assign(y=range(N_ROWS)),
        FEATURES.assign(y=np.arange(N_ROWS) % 5, species=LABELS),
        FEATURES.assign(category="a", target=1, species=LABELS),
    ],
    ids=lambda table: " ".join(table),
)
def test_a_doubtful_label_column_is_a_question(table):
    with pytest.raises(ValueError, match="--label-column"):
        read(save(table, "data.csv"))
    assert read("data.csv", label="species").layout.y.to_pylist() == LABELS


def test_y_is_the_label_where_nothing_speaks_against_it():
    assert (
        read(save(FEATURES.assign(y=np.arange(N_ROWS) % 2), "data.csv")).usage.label_column == "y"
    )
    assert_usual(read(save(TABLE.set_axis(["x", "y", "z", "class"], axis=1), "data.csv")))


def test_stray_numbers_beside_texts_are_refused_or_called_out():
    table = pd.DataFrame({"review": [f"Text {row}" for row in range(N_ROWS)], "label": LABELS})
    with pytest.raises(ValueError, match=r"only numeric feature in data\.csv is 'stars'"):
        read(save(table.assign(stars=SHUFFLED % 5), "data.csv"))
    assert read("data.csv", features=["stars"]).X.shape == (N_ROWS, 1)
    usage = read(save(table.assign(stars=SHUFFLED % 5, votes=SHUFFLED % 7), "data.csv")).usage
    assert "by 'stars', 'votes' alone, not by 'review'" in usage.warnings[0]


def test_features_need_a_header():
    for table in FEATURES, TABLE, FEATURES.assign(label=["y", "n"] * 12):
        table.to_csv("data.csv", index=False, header=False)
        with pytest.raises(ValueError, match=r"data\.csv has no header"):
            read("data.csv", "y.npy")
    assert_usual(read(save(pd.DataFrame(X), "data.csv"), "y.npy"))
    assert_usual(read(save(TABLE.set_axis([400.5, 410.5, 420, "label"], axis=1), "data.csv")))
    assert_usual(read(save(pd.DataFrame({"e": X.tolist()}), "data.csv"), "y.npy"))


def test_a_folder_is_read_as_spark_reads_it():
    save(TABLE[:8], "parts/part-2.parquet")
    save(TABLE[8:16][["label", "c", "b", "a"]], "parts/part-10.pq")
    save(TABLE.iloc[[16, 17, 18, 19, 20, 21, 22, 23]].set_index(SHUFFLED[:8]), "parts/part-11")
    for hidden in "_temporary/0/a.parquet", ".ipynb_checkpoints/a.parquet", "_metadata":
        save(TABLE, f"parts/{hidden}")
    Path("parts/README.md").write_text("Notes")
    data = read("parts")
    assert_usual(data)
    assert "'README.md'" in data.usage.warnings[0]


@pytest.mark.parametrize("odd", [FEATURES, TABLE.assign(d=1.5), TABLE.assign(label=1)])
def test_a_part_whose_columns_differ_is_named(odd):
    save(TABLE, "parts/0.parquet")
    save(odd, "parts/1.parquet")
    with pytest.raises(ValueError, match=r"1\.parquet"):
        read("parts")


@pytest.mark.parametrize(
    ("folders", "labels"),
    [
        (["007", "7"], ["007", "7"]),
        (["7", "10", "__HIVE_DEFAULT_PARTITION__"], [7, 10, None]),
        (["1.0", "1.00", "a%2Fb"], ["1.0", "1.00", "a/b"]),
    ],
)
def test_partitions_keep_their_spelling(folders, labels):
    for folder in folders:
        save(FEATURES[:1], f"parts/label={folder}/0.parquet")
    assert sorted(read("parts").layout.y.to_pylist(), key=str) == sorted(labels, key=str)


VECTOR_COLUMNS = {
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(X),
    "tensor of matrices": pa.FixedShapeTensorArray.from_numpy_ndarray(X.reshape(N_ROWS, 1, 3)),
    "list view": pa.array(X.tolist(), pa.list_view(pa.float64())),
    "large list": pa.array(X.tolist(), pa.large_list(pa.float64())),
    "fixed list": pa.array(X.tolist(), pa.list_(pa.float64(), 3)),
}


@pytest.mark.parametrize("layout", VECTOR_COLUMNS)
def test_every_layout_of_vectors_is_read_in_pieces(layout, monkeypatch):
    monkeypatch.setattr(parquet, "PIECE_ROWS", 5)
    vectors = VECTOR_COLUMNS[layout]
    table = pa.table({"e": pa.chunked_array([vectors[:5], vectors[5:]])})
    for container in table, table["e"], table.to_pandas(types_mapper=pd.ArrowDtype):
        assert_array_equal(as_matrix(container), X)
    try:
        path = save({"score": X[:, 0], "e": vectors, "label": LABELS}, "data.parquet")
    except pa.ArrowNotImplementedError:
        pytest.skip("this Arrow cannot write the layout")
    assert_usual(read(path))


def test_a_column_may_hold_more_values_than_one_arrow_array():
    n_rows, length, n_pieces = 1 << 10, 1 << 14, 129
    offsets = np.arange(n_rows + 1, dtype=np.int32) * length
    piece = pa.ListArray.from_arrays(offsets, np.ones(n_rows * length, np.int8))
    matrix = as_matrix(pa.table({"e": pa.chunked_array([piece] * n_pieces)}))
    assert matrix.shape == (n_rows * n_pieces, length)
    assert matrix.size > 2**31
    assert matrix[-1].all()


def test_an_odd_vector_is_named_by_its_row_in_the_whole_file(monkeypatch):
    monkeypatch.setattr(parquet, "PIECE_ROWS", 5)
    for row in 0, 17:
        vectors = [*X[:row], X[row, :2], *X[row + 1 :]]
        with pytest.raises(ValueError, match=rf"data\.parquet.*ragged.*row {row} "):
            read(save({"e": vectors, "label": LABELS}, "data.parquet"))


@pytest.mark.parametrize("name", ["X.npy", "data.npz", "data.parquet"])
def test_damage_anywhere_names_the_file(name):
    np.savez_compressed("data.npz", X=X)
    pq.write_table(pa.table({"e": list(X)}), "data.parquet", write_page_checksum=True)
    content, messages = Path(name).read_bytes(), []
    for place in range(0, len(content), 7):
        for damaged in content[:place], content[:place] + b"(\xff" + content[place + 2 :]:
            Path(name).write_bytes(damaged)
            try:
                read(name, "y.npy")
            except ValueError as error:
                messages.append(str(error))
    assert len(messages) > len(content) / 7
    assert all(name in message for message in messages)


@pytest.mark.parametrize("piece_characters", [1, 60, 1 << 22])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_plain_and_quoted_pieces_read_alike(monkeypatch, piece_characters, newline):
    monkeypatch.setattr(csv_table, "PIECE_CHARACTERS", piece_characters)
    lines = TABLE.assign(text="plain").to_csv(index=False).splitlines()
    lines[9] = lines[9].replace("plain", f'"two{newline}lines"')
    lines[15:15] = ["", ",,,,", " , ,,, "]
    Path("data.csv").write_bytes(newline.join(lines).encode())
    assert_usual(read("data.csv"))
    lines[22] += ",extra"
    Path("data.csv").write_bytes(newline.join(lines).encode())
    with pytest.raises(ValueError, match=r"Line 24 of data\.csv has 6 cells"):
        read("data.csv")
