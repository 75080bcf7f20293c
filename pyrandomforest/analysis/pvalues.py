"""`importance_pvalues`: how surprising each importance of a ranger forest is, if it is noise."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, unknown_argument, whole_number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import quietly, warn
from pyrandomforest._util.progress import progress
from pyrandomforest.analysis.importances import importance
from pyrandomforest.forest.ranger import Ranger, fit_ranger
from pyrandomforest.forest.ranger.call import DEFAULTS
from pyrandomforest.forest.ranger.fitted import RangerForest
from pyrandomforest.forest.ranger.inputs import read_rows
from pyrandomforest.forest.ranger.model import ranger_forest_of
from pyrandomforest.rbase.random import draws_for

_ENOUGH_NEGATIVE = 100
_INSTEAD = 'Use method="altmann".'


def _janitza(values: Floats, mode: str) -> Floats:
    """Take the importances up to 0, and their mirror image, as those of noise."""
    if mode == "impurity":
        raise ValueError(
            'Impurity importance is never negative. Fit with importance="impurity_corrected", or '
            'use method="altmann".'
        )
    negative = values[values < 0]
    if not len(negative):
        raise ValueError(f"No importance is negative, so noise cannot be gauged. {_INSTEAD}")
    if mode == "permutation":
        warn('These p-values are inaccurate for permutation importance. Use "impurity_corrected".')
    if len(negative) < _ENOUGH_NEGATIVE:
        warn(f"Only {len(negative)} importances are negative, so p-values are rough. {_INSTEAD}")
    null = np.sort(np.concatenate([negative, -negative, values[values == 0]]))
    return 1 - np.searchsorted(null, values) / len(null)


def _arguments(forest: RangerForest) -> dict[str, Any]:
    """Return the arguments that grow such a forest again, but for its rows' weights and bags."""
    params, modes, fields = forest.params, forest.modes, Ranger(forest)
    same = ("num_trees", "mtry", "min_node_size", "max_depth", "replace", "splitrule")
    arguments = {name: fields[name] for name in same} | {
        "importance": modes.importance,
        "scale_permutation_importance": modes.scale_importance,
        "respect_unordered_factors": modes.factors,
        "classification": forest.n_classes > 0,
        "probability": params.class_shares,
        "min_bucket": params.min_bucket,
        "num_random_splits": params.num_random_splits or 1,
        "class_weights": params.class_costs.tolist() or None,
        "split_select_weights": params.column_weights.tolist() or None,
        "always_split_variables": [forest.schema.names[place] for place in params.always_split],
        "write_forest": False,
    }
    if len(params.sampsize):
        arguments["sample_fraction"] = min(1, (params.sampsize.sum() + 0.5) / modes.n_rows)
    return arguments


def _altmann(forest: RangerForest, values: Floats, count: int, given: dict[str, Any]) -> Floats:
    """Count the forests with a permuted response in which each importance is as large."""
    rows = read_rows(given)[0]
    if sorted(map(str, rows.schema.names)) != sorted(map(str, forest.schema.names)):
        raise ValueError("formula and data must give the predictors that the forest was fitted on.")
    places = {str(name): place for place, name in enumerate(rows.schema.names)}
    rows = rows.take(columns=np.array([places[str(name)] for name in forest.schema.names]))
    arguments, as_large = _arguments(forest) | given, np.zeros(len(values))
    draws = draws_for(given.get("seed") or None)
    with draws as (source, seed), quietly(), progress(count, "forest") as report:
        for done in range(1, count + 1):
            permuted = replace(rows, y=rows.targets[source.sample(len(rows))])
            own_seed = None if seed is None else (seed + done) % 2**63 + 1
            null = importance(fit_ranger(permuted, arguments | {"seed": own_seed}))
            as_large += null.to_numpy() >= values
            report(done)
    return (as_large + 1) / (count + 1)


def importance_pvalues(
    x: Ranger,
    method: str = "janitza",
    num_permutations: int = 100,
    formula: str | None = None,
    data: Any = None,
    **options: Any,
) -> pd.DataFrame:
    """Return the `importance` and `pvalue` of each predictor of a ranger forest.

    Args:
        x: The forest, fitted with an importance measure.
        method: "janitza" needs no more fits, but many predictors of which most are noise.
            "altmann" fits forests to permutations of the response.
        num_permutations: How many such forests to fit.
        formula: For "altmann", the forest's formula.
        data: For "altmann", the training table.
        options: For "altmann", arguments of `ranger` in place of the forest's own, such as `seed`.

    >>> from pyrandomforest import load_dataset, ranger
    >>> iris = load_dataset("iris")
    >>> fit = ranger("Species ~ .", iris, num_trees=50, importance="permutation", seed=1)
    >>> table = importance_pvalues(fit, "altmann", 9, "Species ~ .", iris, seed=1)
    >>> float(table.pvalue["Petal.Width"])
    0.1
    """
    forest, method = ranger_forest_of(x, "x"), choice("method", method, ["janitza", "altmann"])
    for name in options.keys() - DEFAULTS.keys():
        raise unknown_argument("importance_pvalues", name, ["num_permutations", *DEFAULTS])
    measured = importance(Ranger(forest))
    if method == "janitza":
        pvalues = _janitza(measured.to_numpy(), forest.modes.importance)
    elif formula is None or data is None:
        raise ValueError('method="altmann" fits new forests, so it needs formula and data.')
    else:
        count = whole_number("num_permutations", num_permutations)
        given = options | {"formula": formula, "data": data}
        pvalues = _altmann(forest, measured.to_numpy(), count, given)
    return measured.to_frame().assign(pvalue=np.where(measured.isna(), np.nan, pvalues))
