"""Reading the arguments that name classes."""

from typing import Any

from pandas.api.types import is_list_like

from pyrandomforest.data import as_label, match_labels
from pyrandomforest.forest.fitted import Fitted
from pyrandomforest.forest.settings import HOW_TO_CLASSIFY, class_labels
from pyrandomforest.messages import listing, suggestion


def class_position(fitted: Fitted, label: Any, argument: str) -> int:
    """Return where a class stands among the forest's."""
    classes = class_labels(fitted.schema)
    if not classes:
        raise ValueError(f"{argument} is for classification, not regression. {HOW_TO_CLASSIFY}")
    place = -1 if is_list_like(label) else match_labels([as_label(label)], classes)[0]
    if place < 0:
        raise ValueError(
            f"{argument} must be one of the classes {listing(classes, most=12)}, not "
            f"{label!r:.60}.{suggestion(label, classes)}"
        )
    return place
