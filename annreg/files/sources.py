"""Choosing the reader for a path."""

from pathlib import Path

from annreg.files.csv_table import csv_source
from annreg.files.numpy_arrays import numpy_source
from annreg.files.parquet import parquet_source
from annreg.files.parquet_folder import PARQUET_SUFFIXES
from annreg.files.source import Source, TextOptions


def open_source(path: Path, text_options: TextOptions) -> Source:
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    suffix = path.suffix.lower()
    if path.is_dir() or suffix in PARQUET_SUFFIXES:
        return parquet_source(path)
    if suffix in (".npy", ".npz"):
        return numpy_source(path)
    if suffix in (".csv", ".tsv", ".txt"):
        return csv_source(path, text_options)
    raise ValueError(
        f"{path} is of no type that annreg reads: .npy, .npz, .parquet, .csv, .tsv or .txt."
    )
