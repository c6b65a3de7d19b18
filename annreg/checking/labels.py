"""A batch's labels, numbered as the reference numbers its classes."""

from typing import Any

import numpy as np

from annreg.inputs.columns import as_column, encode
from annreg.inputs.labels import UNLABELLED, Labels, label_text
from annreg.inputs.messages import listing


def batch_labels(y: Any, n_rows: int, reference: Labels, unlabelled: Any) -> Labels:
    """Classes match by their text, so 3 is "3". Any that the reference lacks come last."""
    given = np.full(n_rows, None) if y is None else as_column(y, "y", n_rows).copy()
    distinct, codes = encode(given)
    texts, known = list(map(label_text, distinct.tolist())), reference.classes.tolist()
    code_of = {label_text(label): code for code, label in enumerate(known)}
    marker = None if unlabelled is None else label_text(unlabelled)
    if marker == "auto":
        marker = reference.marker or ("-1" if "-1" in texts and "-1" not in code_of else None)
    if (named := [text for text in texts if text != marker]) and not code_of.keys() & named:
        raise ValueError(
            f"None of the new labels, {listing(named)}, is among the reference's classes, "
            f"{listing(list(code_of))}. Spell them alike."
        )

    # The batch's own values where it has them, so that suggestions have the type of its labels.
    own = dict(zip(texts, distinct.tolist(), strict=True))
    are_texts = bool(texts) and all(isinstance(label, str) for label in own.values())
    classes = [own.get(text, text if are_texts else known[code]) for text, code in code_of.items()]
    for text in named:
        if code_of.setdefault(text, len(classes)) == len(classes):
            classes.append(own[text])
    translated = [UNLABELLED if text == marker else code_of[text] for text in texts]
    codes = np.array([*translated, UNLABELLED], np.int32)[codes]
    return Labels(given, distinct[:0], codes, marker, reference.names).with_classes(classes)
