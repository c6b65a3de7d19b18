"""Choosing the reader for a path."""

from pathlib import Path

from annreg.files import hugging_face
from annreg.files.arrow_files import ARROW_SUFFIXES, read_arrow
from annreg.files.csv.table import CSV_SUFFIXES, csv_source
from annreg.files.image_folder import image_folder_source, is_image_folder
from annreg.files.jsonl import JSONL_SUFFIXES, jsonl_source
from annreg.files.numpy_arrays import NUMPY_SUFFIXES, numpy_source
from annreg.files.parquet import parquet_source
from annreg.files.parquet_folder import PARQUET_SUFFIXES
from annreg.files.source import Source, TextOptions
from annreg.files.tables import table_source
from annreg.runtime.workspace import Workspace


def open_source(path: Path, text_options: TextOptions, workspace: Workspace) -> Source:
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    suffix = path.suffix.lower()
    if hugging_face.is_saved_dataset(path):
        return table_source(path, hugging_face.read_saved_dataset(path, workspace), workspace)
    if path.is_dir() and is_image_folder(path):
        return image_folder_source(path, workspace)
    if path.is_dir() or suffix in PARQUET_SUFFIXES:
        return parquet_source(path, workspace)
    if suffix in NUMPY_SUFFIXES:
        return numpy_source(path)
    if suffix in CSV_SUFFIXES:
        return csv_source(path, text_options, workspace)
    if suffix in JSONL_SUFFIXES:
        return jsonl_source(path, text_options, workspace)
    if suffix in ARROW_SUFFIXES:
        return table_source(path, read_arrow([path], workspace), workspace)
    raise ValueError(
        f"{path} is of no type that annreg reads: .npy, .npz, .parquet, .arrow, .feather, .jsonl, "
        ".csv, .tsv, .txt, or a folder."
    )
