"""Storing y, where it is more than the classes that the posterior holds."""

from typing import Any

import numpy as np

from annreg.inputs.annotations import Annotations, Consensus
from annreg.inputs.label_sets import LabelSets
from annreg.inputs.labels import UNLABELLED, Labels
from annreg.inputs.measurements import Measurements
from annreg.results import schema
from annreg.results.archive import Archive
from annreg.results.posterior import Posterior

ANNOTATIONS = {
    "answer_starts": "starts",
    "answer_annotators": "annotator",
    "answer_labels": "label",
    "annotators": "annotators",
}
Y = {"y_classes": "classes", "y_codes": "codes"}


def _sets_of(classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.where(codes == UNLABELLED, np.array(None), classes[codes])


def labels_to_archive(
    labels: Labels, posterior: Posterior
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    if labels.task == "classes":
        return {"task": labels.task}, {"new_classes": labels.classes[len(posterior.classes) :]}
    header = {"task": labels.task, "y_marker": labels.marker, "y_names": labels.names}
    entries = schema.entries_of(labels, Y) | schema.form_entries(labels.form, "y_form")
    if isinstance(labels, Consensus):
        entries |= schema.entries_of(labels.annotations, ANNOTATIONS)
    if isinstance(labels, LabelSets):
        # Only lists in an order of their own differ from their class.
        rows = np.flatnonzero(labels.given != _sets_of(labels.classes, labels.codes))
        return header, entries | {"y_reordered_rows": rows, "y_reordered": labels.given[rows]}
    return header, entries | {"y_given": labels.given}


def labels_from_archive(archive: Archive, posterior: Posterior) -> Labels:
    header = archive.header
    if (task := header.get("task", "classes")) == "classes":
        return posterior.given.with_classes(list(archive["new_classes"]))
    fields: dict[str, Any] = schema.fields_from(archive, Y) | {
        "marker": header["y_marker"],
        "names": tuple(header["y_names"]),
    }
    if task == "multilabel":
        given = _sets_of(fields["classes"], fields["codes"])
        given[archive["y_reordered_rows"]] = archive["y_reordered"]
        form = schema.read_form(archive, "y_form")
        assert form is not None
        return LabelSets(given, **fields, form=form)
    if task == "annotators":
        annotations = Annotations(**schema.fields_from(archive, ANNOTATIONS))
        if annotations.starts.shape != (len(posterior) + 1,):
            raise ValueError("its answers are of other rows")
        return Consensus(archive["y_given"], **fields, annotations=annotations)
    return Measurements(archive["y_given"], **fields)
