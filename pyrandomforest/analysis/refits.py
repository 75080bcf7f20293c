"""What the functions that fit many forests to one table have in common."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest.arrays import Floats, Longs
from pyrandomforest.data import Label, by_label, caller_scope, read_training
from pyrandomforest.forest import cautions
from pyrandomforest.forest.call import randomForest
from pyrandomforest.forest.model import RandomForest
from pyrandomforest.forest.settings import follows_r, read_seed
from pyrandomforest.messages import suggestion
from pyrandomforest.random import stream

_FOREST_ARGUMENTS = list(inspect.signature(randomForest).parameters)
_ROW_ARGUMENTS = ("data", "subset", "na_action", "weights", "strata")


def check_options(
    function: Callable[..., Any], options: Mapping[str, Any], reserved: Sequence[str]
) -> None:
    """Check the names of the arguments that a function passes on to `randomForest`."""
    for name in options:
        if name in (*reserved, "x", "y", "formula"):
            raise TypeError(f"{function.__name__}() sets {name} itself. Leave it out.")
        if name not in _FOREST_ARGUMENTS:
            hint = suggestion(name, [*inspect.signature(function).parameters, *_FOREST_ARGUMENTS])
            raise TypeError(
                f"{function.__name__}() has no argument {name!r}, nor has randomForest().{hint}"
            )


@contextmanager
def common_seed(random_state: Any) -> Iterator[int | None]:
    """Yield the parallel engine's seed; or None, holding R's stream from one fit to the next."""
    if follows_r(random_state):
        with stream():
            yield None
    else:
        yield read_seed(random_state)


class Refits:
    """Training rows, read once, so that every part of them has the same levels and classes."""

    def __init__(
        self, function: str, x: Any, y: Any, options: Mapping[str, Any], keep_missing: bool = False
    ) -> None:
        rows = {name: options.get(name) for name in _ROW_ARGUMENTS}
        self.options = {name: value for name, value in options.items() if name not in rows}
        self.training = read_training(x, y, **rows, scope=caller_scope(), keep_missing=keep_missing)
        if self.training.y is None:
            raise ValueError(f"{function}() needs a response: give x and y, or a formula and data.")
        self.y = self.training.y
        if follows_r(options.get("random_state")):
            cautions.warn_of_text(self.training)

    def table(self, x: Floats, rows: Longs, columns: Longs) -> pd.DataFrame:
        """Turn a part of the encoded predictors into a table that encodes to the same."""
        decoded = {}
        for column in columns:
            variable, values = self.training.schema.predictors[column], x[column, rows]
            decoded[variable.name] = variable.decode(values) if variable.levels else values
        return pd.DataFrame(decoded, copy=False)

    def fit(self, x: Floats, rows: Longs, columns: Longs, **own: Any) -> RandomForest:
        """Fit a part of the predictors. `own` settings come before the user's."""
        training, options = self.training, self.options | own
        classes, strata = training.schema.classes, training.strata
        response = training.schema.decode_response(self.y[rows])
        if training.weights is not None:
            options["weights"] = training.weights[rows]
        # These rows may lack a class or a stratum, and its setting then goes too.
        if classes:
            for name in ("classwt", "cutoff"):
                if options.get(name) is not None:
                    options[name] = _of_present(name, options, classes, "classes", self.y[rows])
        by_stratum = np.size(sizes := options.get("sampsize", ())) > 1 or isinstance(sizes, Mapping)
        if by_stratum and strata is not None:
            levels = training.strata_levels
            options["sampsize"] = _of_present("sampsize", options, levels, "strata", strata[rows])
        elif by_stratum and classes:
            options["sampsize"] = _of_present("sampsize", options, classes, "strata", self.y[rows])
        if strata is not None and not (by_stratum and len(options["sampsize"]) == 1):
            labelled = pd.Categorical.from_codes(strata[rows], list(training.strata_levels))
            options["strata"] = labelled.remove_unused_categories()
        return randomForest(self.table(x, rows, columns), response, **options)


def _of_present(
    name: str, options: Mapping[str, Any], labels: Sequence[Label], what: str, codes: np.ndarray
) -> Floats:
    """Read an option that has a number for each label, and keep those of the codes that occur."""
    return by_label(name, options[name], labels, what)[np.unique(codes).astype(int)]
