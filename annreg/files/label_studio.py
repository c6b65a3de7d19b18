"""Label Studio's tasks, and the answers in its JSON export."""

import json
from collections import Counter
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from annreg.inputs.messages import naming_damage
from annreg.results.issues import LabelIssues
from annreg.review.contents import Contents
from annreg.review.spelling import spelled
from annreg.review.thumbnails import LARGE, thumbnail_uri
from annreg.runtime.atomic import replacing
from annreg.version import __version__

# Keys of a task's data. Flat exports have an "id" of their own, which would overwrite a plain one.
ROW, ID, GIVEN, FINGERPRINT = "annreg_row", "annreg_id", "annreg_given", "annreg_fingerprint"
LABEL, DROP = "label", "drop"  # the names of the two controls
DROP_CHOICE = "Drop this row"
IMAGE_WIDTH = "320px"  # The choices then fit below it.
MAX_INLINE_CLASSES = 12  # More go into a list that can be searched.


def config_path(tasks_path: Path) -> Path:
    return tasks_path.with_suffix(".xml")


def _config(classes: list[str], has_images: bool) -> bytes:
    view, target = ElementTree.Element("View"), "image" if has_images else "text"
    if has_images:
        ElementTree.SubElement(view, "Image", name="image", value="$image", maxWidth=IMAGE_WIDTH)
    ElementTree.SubElement(view, "Text", name="text", value="$text")
    layout = "inline" if len(classes) <= MAX_INLINE_CLASSES else "select"
    choices = ElementTree.SubElement(view, "Choices", name=LABEL, toName=target, layout=layout)
    for name in classes:
        # In a value, $ would name a key of the task. The alias is what an answer holds.
        shown = name.replace("$", "\N{FULLWIDTH DOLLAR SIGN}")
        ElementTree.SubElement(
            choices, "Choice", {"alias": name} if shown != name else {}, value=shown
        )
    drop = ElementTree.SubElement(view, "Choices", name=DROP, toName=target)
    ElementTree.SubElement(drop, "Choice", value=DROP_CHOICE)
    ElementTree.indent(view)
    return ElementTree.tostring(view, "utf-8")


def write_tasks(found: LabelIssues, contents: Contents, n_rows: int, path: Path) -> None:
    """The rows to review next, and beside them the labelling configuration that they need."""
    rows, spelling, images = found.to_review(n_rows), contents.spelling(found), contents.images
    likeliest, belief = found.verdicts.likeliest(rows), found.verdicts.belief[rows].max(axis=1)
    columns = spelled(contents.texts, rows), spelled(contents.ids, rows), spelling.given(rows)
    tasks = []
    for row, code, score, text, id_, given in zip(
        rows.tolist(), likeliest, belief.tolist(), *columns, strict=True
    ):
        data = {"text": text or f"Row {row}", ROW: row, ID: id_, GIVEN: given}
        data[FINGERPRINT] = spelling.fingerprint
        if images is not None:  # In the task itself, so that Label Studio needs no access to files.
            data["image"] = thumbnail_uri(images[row], LARGE) or ""
        result = {
            "from_name": LABEL,
            "to_name": "text" if images is None else "image",
            "type": "choices",
            "value": {"choices": [spelling.classes[code]]},
        }
        prediction = {"model_version": f"annreg {__version__}", "score": score, "result": [result]}
        tasks.append({"data": data, "predictions": [prediction]})
    with replacing(path) as file:
        file.write(json.dumps(tasks, indent=1).encode())
    with replacing(config_path(path)) as file:
        file.write(_config(spelling.classes, images is not None))


def _choice(annotation: dict[str, Any]) -> tuple[bool, str | None]:
    """Whether it drops the row, and else its label. Other projects name their control freely."""
    chosen = {
        result["from_name"]: result["value"]["choices"]
        for result in annotation["result"]
        if result.get("type") == "choices" and result["value"]["choices"]
    }
    if chosen.pop(DROP, None):
        return True, None
    labels = chosen.get(LABEL) or [label for each in chosen.values() for label in each]
    if len(labels) > 1:
        raise ValueError(f"an annotation has several labels, {labels}, where annreg takes one")
    return False, next(iter(labels), None)


def _flattened(task: dict[str, Any]) -> dict[str, Any]:
    """A ground truth overrules the rest. Otherwise the majority counts, and a tie does not."""
    done = [each for each in task.get("annotations", ()) if not each.get("was_cancelled")]
    votes = Counter(map(_choice, [each for each in done if each.get("ground_truth")] or done))
    del votes[False, None]
    ranked = votes.most_common(2)
    is_clear = len(ranked) == 1 or (len(ranked) == 2 and ranked[0][1] > ranked[1][1])
    is_dropped, label = ranked[0][0] if is_clear else (False, None)
    return task["data"] | {LABEL: label, DROP: DROP_CHOICE if is_dropped else None}


def read_export(path: Path) -> dict[str, np.ndarray]:
    """As the columns of a table, which its JSON-MIN export and any list of objects already are."""
    with naming_damage(path, "a decisions file or a Label Studio export"):
        tasks = json.loads(path.read_bytes())
        records = [
            _flattened(task) if isinstance(task.get("data"), dict) else task for task in tasks
        ]
        names = dict.fromkeys(name for record in records for name in record)
    return {name: np.fromiter((record.get(name) for record in records), object) for name in names}
