"""What the name of a column says about it."""

import re

LABEL, CONSENSUS = "label", "consensus"
OTHER_LABEL_NAMES = ("labels", "class", "target", "category")
Y = "y"  # A label in machine learning, and a coordinate everywhere else.
LABEL_NAMES = (LABEL, *OTHER_LABEL_NAMES, Y)
CARRIED_NAMES = {"id": "id", "text": "text", "image": "image_path", "group": None, "by": None}

PANDAS_INDEX = re.compile(r"|unnamed:?_\d+|__index_level_\d+__")
ID = re.compile(r"^(row|key)$|(^|_)(id|idx|uid|uuid|index)(_|$)")
ABOUT_LABELS = re.compile(r"(^|_)(labels?|class|target|group|fold|split)(_|$)")


def plain(name: str) -> str:
    """The form in which names are compared."""
    return "_".join(name.casefold().replace("-", " ").split())


def _words(name: str) -> str:
    return plain(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))


def is_pandas_index(name: str) -> bool:
    return bool(PANDAS_INDEX.fullmatch(plain(name)))


def is_id(name: str) -> bool:
    return is_pandas_index(name) or bool(ID.search(_words(name)))


def is_bookkeeping(name: str) -> bool:
    return is_id(name) or bool(ABOUT_LABELS.search(_words(name)))
