"""Which columns of one or two files hold the labels, the raw items, and what is carried along."""

from dataclasses import dataclass
from typing import NamedTuple

from annreg import defaults
from annreg.embedding.items import are_images
from annreg.files import feature_choice, label_choice
from annreg.files.names import CARRIED_NAMES, LABEL_NAMES, plain
from annreg.files.source import UNNAMED, Source
from annreg.inputs.messages import listing

KIND_ROWS = 200  # Enough to tell texts from images.


@dataclass(frozen=True)
class Columns:
    """The names that the user gave. None stands for the usual ones."""

    features: list[str] | None = None
    label: str | None = None
    id: str | None = None
    text: str | None = None
    image: str | None = None
    group: str | None = None
    by: str | None = None
    embed: str | None = None
    labels: list[str] | None = None  # in place of one label
    task: str = defaults.TASK
    unlabelled: str | None = defaults.UNLABELLED

    def expected_names(self) -> frozenset[str]:
        carried = (getattr(self, role) or usual for role, usual in CARRIED_NAMES.items())
        names = (
            *LABEL_NAMES,
            self.label,
            self.embed,
            *carried,
            *(self.features or ()),
            *(self.labels or ()),
        )
        return frozenset(plain(name) for name in names if name)


class Place(NamedTuple):
    source: Source
    name: str


def _locate_carried(columns: Columns, sources: list[Source]) -> dict[str, Place]:
    places = {}
    for role, usual in CARRIED_NAMES.items():
        if not (wanted := getattr(columns, role) or usual):
            continue
        found = (Place(source, name) for source in sources if (name := source.find(wanted)))
        if place := next(found, None):
            places[role] = place
        elif getattr(columns, role):
            raise label_choice.missing_column(sources[0], wanted, role)
    return places


def names_without(source: Source, names: list[str | None]) -> list[str]:
    taken = {source.find(name) for name in names if name}
    return [name for name in source.kinds if name not in taken]


def label_names(
    home: Source, table: Source, columns: Columns, taken: list[str | None]
) -> list[str]:
    if home is not table and home.is_list:
        return [UNNAMED]
    free = names_without(home, taken)
    if columns.labels:
        if columns.label:
            raise ValueError("--label-column and --label-columns both name the labels. Pass one.")
        return feature_choice.matching_columns(home, columns.labels, free)
    if home is not table:  # A column that both files have is more likely a key than the label.
        own = [name for name in free if table.find(name) is None or plain(name) in LABEL_NAMES]
        free = own or free
    return [label_choice.choose_label(home, columns.label, free, home is not table, columns.task)]


def _locate_embedded(columns: Columns, sources: list[Source]) -> Place | None:
    is_implied = sources[-1].is_image_folder and not columns.features
    if not (wanted := columns.embed or (CARRIED_NAMES["image"] if is_implied else None)):
        return None
    if columns.features:
        raise ValueError("--embed and --feature-columns both choose the features. Pass one.")
    for source in reversed(sources):
        if (name := source.find(wanted)) is not None:
            return Place(source, name)
    raise ValueError(
        f"{source.path} has no column {wanted!r} to embed, only {listing(list(source.kinds))}."
    )


def locate_columns(columns: Columns, sources: list[Source]) -> tuple[dict[str, Place], str | None]:
    """By role, and the role of the column to embed."""
    places, role = _locate_carried(columns, sources), None
    if raw := _locate_embedded(columns, sources):
        sample = raw.source.column(raw.name)[:KIND_ROWS].to_pylist()
        role = "image" if raw.name == columns.image or are_images(sample) else "text"
        places = {
            each: at for each, at in places.items() if each not in ("text", "image") or at != raw
        }
        places[role] = raw
    if sources[-1].is_image_folder:
        places.setdefault("id", places["image"])
    return places, role
