"""What was taken from the input files, so that a wrong choice cannot pass unseen."""

from dataclasses import dataclass

from annreg.inputs.messages import listing


@dataclass(frozen=True)
class Usage:
    """The fields are the keys of ``input`` in the command's JSON."""

    n_rows: int
    n_features: int
    features_file: str
    feature_columns: list[str]  # empty for a .npy
    labels_file: str
    label_column: str | None  # None for a .npy, or a list without a header
    matched_by: str | None  # None for matching by position
    unused_columns: list[str]
    warnings: list[str]
    model: str | None = None  # that embedded the feature column
    n_embedded: int | None = None  # distinct items that were not in the cache

    def notes(self) -> list[str]:
        features = listing(self.feature_columns) or "the whole file"
        if self.model:
            features += f" embedded by {self.model}, {self.n_embedded:,} of them anew"
        label = f"column {self.label_column!r}" if self.label_column else "every entry"
        notes = [
            f"read {self.n_rows:,} rows from {self.features_file}",
            f"features ({self.n_features:,}): {features}",
            f"labels: {label} of {self.labels_file}",
        ]
        if self.labels_file != self.features_file:
            notes[-1] += f", matched by {repr(self.matched_by) if self.matched_by else 'position'}"
        if self.unused_columns and not self.model:
            unused = listing(self.unused_columns)
            notes.append(f"not used as features: {unused}; --feature-columns overrides this")
        return notes + [f"warning: {warning}" for warning in self.warnings]
