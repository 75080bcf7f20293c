"""Fitting many forests to parts of one table, which is encoded only once."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import unknown_argument
from pyrandomforest._util.arrays import Longs
from pyrandomforest.data import TrainingSet, by_label
from pyrandomforest.engine.forest import Forest
from pyrandomforest.engine.settings import DEFAULTS, fit_by_arguments, read_rows


def check_options(
    function: Callable[..., Any], options: Mapping[str, Any], reserved: Sequence[str] = ()
) -> None:
    """Check the names of the arguments that a function passes on to `randomForest`."""
    own = inspect.signature(function).parameters.values()
    for name in options:
        if name in (*reserved, "x", "y", "formula"):
            raise TypeError(f"{function.__name__}() sets {name} itself. Leave it out.")
        if name not in DEFAULTS:
            known = [each.name for each in own if each.kind is not each.VAR_KEYWORD]
            raise unknown_argument(function.__name__, name, [*known, *DEFAULTS])


@dataclass(frozen=True)
class Refits:
    """Training rows, encoded once, and the arguments of `randomForest` for every fit to them."""

    training: TrainingSet
    arguments: Mapping[str, Any]
    tree_params: Mapping[str, Any] = field(default_factory=dict)
    """Any fields of `TreeParams` for which `randomForest` has no argument."""

    @classmethod
    def read(
        cls, function: str, x: Any, y: Any, arguments: Mapping[str, Any], keep_missing: bool = False
    ) -> "Refits":
        """Encode the data of a call to `function`, which must include a response."""
        training = read_rows(function, {**arguments, "x": x, "y": y}, keep_missing)
        if training.y is None:
            raise ValueError(f"{function}() needs a response: give x and y, or a formula and data.")
        return cls(training, arguments)

    def fit(
        self,
        rows: Longs | None = None,
        columns: Longs | None = None,
        test_set: TrainingSet | None = None,
        **own: Any,
    ) -> Forest:
        """Fit some rows of some columns, or all. `own` arguments come before the user's.

        The forest's classes are those that the rows have.
        """
        whole, arguments = self.training, {**self.arguments, **own}
        part = whole if rows is None and columns is None else whole.take(rows, columns)
        # These rows may lack a class or a stratum, and its setting then goes too.
        classes = whole.schema.classes, part.schema.classes, "classes"
        strata = classes[:2] if whole.strata is None else (whole.strata_levels, part.strata_levels)
        groups = {"classwt": classes, "cutoff": classes, "sampsize": (*strata, "strata")}
        for name, (labels, present, what) in groups.items():
            given = arguments.get(name, ())
            if len(present) < len(labels) and is_list_like(given) and len(given) > 1:
                kept = np.array([label in present for label in labels])
                arguments[name] = by_label(name, given, labels, what)[kept]
                if name == "sampsize" and len(present) == 1:
                    part = replace(part, strata=None, strata_levels=())
        return fit_by_arguments(part, arguments, test_set, **self.tree_params)
