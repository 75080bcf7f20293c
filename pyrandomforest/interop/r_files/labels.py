"""Names and levels as R spells them."""

import math
from collections.abc import Iterable

from pyrandomforest.data import Label, Schema

R_CONSTANTS = {"pi": math.pi, "T": True, "F": False}


def r_labels(labels: Iterable[Label]) -> list[str]:
    return [str(label).upper() if isinstance(label, bool) else str(label) for label in labels]


def is_unnamed(schema: Schema) -> bool:
    return schema.formula is None and schema.names == list(range(len(schema.names)))


def r_names(schema: Schema) -> list[str]:
    """Return the predictors' names. R numbers the columns of a bare matrix from 1."""
    return [str(int(name) + 1 if is_unnamed(schema) else name) for name in schema.names]
