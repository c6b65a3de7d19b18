"""The folders of Hugging Face's ``save_to_disk``, and the features that it notes in a schema."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from annreg.files.arrow_files import read_arrow
from annreg.inputs.messages import listing, naming_damage
from annreg.runtime.workspace import Workspace

METADATA_KEY = b"huggingface"
STATE, INFO, SPLITS = "state.json", "dataset_info.json", "dataset_dict.json"
DATA_FILE = "data-00000-of-00001.arrow"
KEPT_INFO = "citation", "description", "homepage", "license"  # The rest counts rows and bytes.
Metadata = Mapping[bytes, bytes]


def is_saved_dataset(path: Path) -> bool:
    return (path / SPLITS).is_file() or ((path / STATE).is_file() and (path / INFO).is_file())


def _info(metadata: Metadata) -> dict[str, Any]:
    return json.loads(metadata.get(METADATA_KEY, "{}")).get("info", {})


def _with_info(metadata: Metadata, info: dict[str, Any]) -> dict[bytes, bytes]:
    return {**metadata, METADATA_KEY: json.dumps({"info": info}).encode()}


def class_names(metadata: Metadata, column: str) -> list[str]:
    """Empty unless the column is a ClassLabel, or a list of them."""
    feature: Any = (_info(metadata).get("features") or {}).get(column)
    feature = feature.get("feature", feature) if isinstance(feature, dict) else feature
    is_class_label = isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    return list(map(str, feature["names"])) if is_class_label else []


def with_class_names(metadata: Metadata, column: str, names: list[str]) -> dict[bytes, bytes]:
    info = _info(metadata)
    feature = info["features"][column]
    feature.get("feature", feature)["names"] = names
    feature.get("feature", feature).pop("num_classes", None)
    return _with_info(metadata, info)


def with_column(metadata: Metadata, column: str, arrow_type: pa.DataType) -> dict[bytes, bytes]:
    """``datasets`` opens a table only if all its columns are noted."""
    if not (info := _info(metadata)).get("features"):
        return dict(metadata)
    info["features"][column] = {"dtype": str(arrow_type), "_type": "Value"}
    return _with_info(metadata, info)


def read_saved_dataset(folder: Path, workspace: Workspace) -> pa.Table:
    if (folder / SPLITS).is_file():
        with naming_damage(folder / SPLITS, "a list of splits"):
            splits = json.loads((folder / SPLITS).read_bytes())["splits"]
            first = folder / splits[0]
        if len(splits) > 1:
            raise ValueError(
                f"{folder} has the splits {listing(splits)}. Name one, such as {first}"
            )
        folder = first
    with naming_damage(folder, "a saved Hugging Face dataset"):
        state, info = (json.loads((folder / name).read_bytes()) for name in (STATE, INFO))
        paths = [folder / Path(each["filename"]).name for each in state["_data_files"]]
        info = {name: info[name] for name in ("features", *KEPT_INFO) if info.get(name)}
    if not paths:
        raise ValueError(f"{folder} holds no rows.")
    table = read_arrow(paths, workspace)
    return table.replace_schema_metadata(_with_info(table.schema.metadata or {}, info))


def check_replaceable(folder: Path) -> None:
    names = os.listdir(folder) if folder.is_dir() else []
    is_ours = all(name in (STATE, INFO) or name.endswith(".arrow") for name in names)
    if folder.is_file() or (names and not (is_ours and STATE in names)):
        raise ValueError(f"{folder} exists, and is not just a saved dataset. Choose another path.")


def write_saved_dataset(schema: pa.Schema, pieces: Iterable[pa.Table], folder: Path) -> None:
    """The old folder goes only once the new one is whole."""
    check_replaceable(folder := folder.resolve())
    new, old = (folder.with_name(f".{uuid.uuid4().hex}.partial") for _ in range(2))
    state: dict[str, Any] = {
        "_data_files": [{"filename": DATA_FILE}],
        "_fingerprint": uuid.uuid4().hex[:16],  # A known one would bring back its cached results.
        "_format_columns": None,
        "_format_kwargs": {},
        "_format_type": None,
        "_output_all_columns": False,
        "_split": None,
    }
    try:
        new.mkdir()
        if folder.exists():
            shutil.copymode(folder, new)
        with pa.ipc.new_stream(str(new / DATA_FILE), schema) as stream:
            for piece in pieces:
                stream.write_table(piece)
        (new / INFO).write_text(json.dumps(_info(schema.metadata or {}), indent=2))
        (new / STATE).write_text(json.dumps(state, indent=2))
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(new, ignore_errors=True)
