"""Tables that `pyrandomforest._registry` fills, so that no layer has to import one above it."""

from collections.abc import Callable
from typing import Any

STORED_CLASSES: dict[str, Callable[[], Any]] = {}
"""For each kind of model that a file can hold, a function that returns its class."""

CONTAINERS: list[Callable[[Any], Callable[..., Any] | None]] = []
"""For each kind of new data that is not a table in memory, a function that recognises it.

That function returns another, `predict(model, data, options)`, or None for any other data.
"""
