"""`importance_pvalues`: how surprising each importance of a ranger forest is, if it is noise."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, unknown_argument, whole_number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import progress, quietly, warn
from pyrandomforest.data import TrainingSet, as_frame, match_labels
from pyrandomforest.engine.clusters import clusters_of, shuffled_rows
from pyrandomforest.engine.forest import RANGER
from pyrandomforest.explain.importance import importance
from pyrandomforest.packages.inputs import with_classes
from pyrandomforest.packages.ranger.call import DEFAULTS, fit_ranger, own_arguments, read_rows
from pyrandomforest.packages.ranger.fitted import RangerForest
from pyrandomforest.packages.ranger.model import Ranger, ranger_forest_of
from pyrandomforest.packages.ranger.settings import is_seeded_as_in_r, read_given_bags
from pyrandomforest.rbase.random import draws_for

_ENOUGH_NEGATIVE = 100
_INSTEAD = 'Use method="altmann".'
_LOST = object()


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


def _sample_fraction(forest: RangerForest, rows: TrainingSet) -> dict[str, Any]:
    """Return that argument, if the forest still tells it. `rows` have the forest's weights."""
    sizes, n_rows = forest.params.sampsize, forest.modes.n_rows
    if forest.params.lacks_sampling or forest.modes.given_bags:
        return {}
    if len(sizes) == 1 and rows.strata is None:
        return {"sample_fraction": min(1, (sizes[0] + 0.5) / n_rows)}
    drawn = np.bincount(rows.targets.astype(np.intp), rows.weights) > 0
    if drawn.sum() != len(sizes):
        return {"sample_fraction": _LOST}
    fractions = np.zeros(len(drawn))
    fractions[drawn] = sizes / n_rows
    return {"sample_fraction": fractions}


def _arguments(forest: RangerForest, rows: TrainingSet) -> dict[str, Any]:
    """Return the arguments that grow such a forest again, with `_LOST` for any that it lacks."""
    params, modes = forest.params, forest.modes
    bags = forest.bags if modes.given_bags else None
    return {
        **own_arguments(forest),
        "min_bucket": params.min_bucket,
        "class_weights": params.class_costs.tolist() or None,
        "split_select_weights": params.column_weights.tolist() or None,
        "always_split_variables": [forest.schema.names[place] for place in params.always_split],
        "case_weights": _LOST if modes.weighted and rows.weights is None else rows.weights,
        "clusters": _LOST if forest.has_clusters and rows.clusters is None else rows.clusters,
        "inbag": _LOST if modes.given_bags and bags is None else bags,
        **_sample_fraction(forest, rows),
    }


def _na_action(forest: RangerForest, data: Any) -> str:
    if forest.schema.missing == "fill":
        return "na_roughfix"
    return "na_learn" if len(as_frame(data)) == forest.modes.n_rows else "na_omit"


def _training_rows(forest: RangerForest, given: dict[str, Any]) -> TrainingSet:
    """Read the formula and the data as the fit did, and check that they give its rows."""
    action = given.get("na_action") or _na_action(forest, given["data"])
    rows = read_rows(given | {"na_action": action})[0]
    extra = set(map(str, rows.schema.names)) - set(map(str, forest.schema.names))
    if forest.has_clusters and len(extra) == 1 and given.get("clusters") is None:
        rows = read_rows(given | {"na_action": action, "clusters": extra.pop()})[0]
    if sorted(map(str, rows.schema.names)) != sorted(map(str, forest.schema.names)):
        raise ValueError("formula and data must give the predictors that the forest was fitted on.")
    places = {str(name): place for place, name in enumerate(rows.schema.names)}
    rows = rows.take(columns=np.array([places[str(name)] for name in forest.schema.names]))
    rows = with_classes(rows) if forest.n_classes and not rows.schema.classes else rows
    if not forest.could_have_grown_on(rows):
        raise ValueError(
            "formula and data do not give the response and rows that the forest was fitted on. "
            "Pass the fit's own formula, and its table unchanged."
        )
    if forest.engine == RANGER and forest.modes.factors == "order":
        return rows  # Each refit orders the levels by its own response, as the forest did.
    for own, new in zip(forest.schema.predictors, rows.schema.predictors, strict=True):
        order = [place for place in match_labels(list(own.levels), new.levels) if place >= 0]
        if own.kind == "ordered" and len(order) > 2 and order != sorted(order):
            raise ValueError(
                f"The forest has the levels of {own.name!r} in another order than data has. If the "
                "response gave that order, it inflates the importance: fit again with ranger()."
            )
    return rows


def _refit_arguments(
    forest: RangerForest, rows: TrainingSet, given: dict[str, Any]
) -> dict[str, Any]:
    """Return the forest's own arguments, and check that `given` has those that it has lost."""
    kept = forest.training
    own = _arguments(forest, replace(rows, weights=None) if kept is None else kept.with_x(rows.x))
    for name, value in own.items():
        if value is _LOST and given.get(name) is None:
            raise ValueError(f"This forest no longer has its {name}. Pass {name}= as for the fit.")
    return own


def _refuse_other_settings(own: dict[str, Any], refit: RangerForest, names: Iterable[str]) -> None:
    used = _arguments(refit, refit.rows)
    for name in names:
        if own.get(name, _LOST) is not _LOST and not np.array_equal(own[name], used[name]):
            raise ValueError(
                f"{name} differs from the forest's own, so the p-values would be those of another "
                "model. Leave it out."
            )


def _altmann(forest: RangerForest, values: Floats, count: int, given: dict[str, Any]) -> Floats:
    """Count the forests of shuffled rows in which each importance is as large.

    The predictors are shuffled together, so each response keeps its weight and its bags.
    """
    rows = _training_rows(forest, given)
    own = _refit_arguments(forest, rows, given)
    arguments = own | given | {"write_forest": False}
    if given.get("case_weights") is None:
        rows = replace(rows, weights=own["case_weights"])
    if given.get("clusters") is None:
        rows = replace(rows, clusters=own["clusters"])
    bags = arguments["inbag"]
    if bags is not None:
        bags = read_given_bags(bags, forest.n_trees, len(rows))
    # R's files lack some of the settings, so there the caller knows better.
    checked = given.keys() & {"importance"} if forest.params.lacks_sampling else given.keys()
    subjects, as_large = clusters_of(replace(rows, inbag=bags)), np.zeros(len(values))
    seed, random_state = given.get("seed"), given.get("random_state")
    draws = draws_for((seed or None) if is_seeded_as_in_r(seed, random_state) else random_state)
    with draws as (source, seed), quietly(), progress(count, "forest") as report:
        for done in range(1, count + 1):
            order = shuffled_rows(subjects, source)
            if forest.engine == RANGER and bags is None and rows.weights is None:
                shuffled = replace(rows, y=rows.targets[order])  # R's digits need R's way.
            else:
                shuffled = replace(rows, x=rows.x.take(order, axis=1))
            own_seed = None if seed is None else (seed + done) % (2**32 - 1) + 1
            name = "seed" if forest.engine == RANGER else "random_state"
            seeds = {"seed": None, "random_state": None, name: own_seed}
            refit = fit_ranger(shuffled, arguments | seeds)
            if done == 1:
                _refuse_other_settings(own, refit._fitted, checked)
            as_large += importance(refit).to_numpy() >= values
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
            "altmann" fits forests like this one, with the predictors' rows shuffled against the
            response.
        num_permutations: How many such forests to fit.
        formula: For "altmann", the forest's formula.
        data: For "altmann", the training table.
        options: For "altmann", more arguments of `ranger`, such as `random_state`, or a setting
            that the forest's file did not keep. One that contradicts the forest is an error.

    >>> from pyrandomforest import load_dataset, ranger
    >>> iris = load_dataset("iris")
    >>> fit = ranger("Species ~ .", iris, num_trees=50, importance="permutation", random_state=1)
    >>> table = importance_pvalues(fit, "altmann", 9, "Species ~ .", iris, random_state=1)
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
        given = {name: each for name, each in options.items() if each is not None}
        given |= {"formula": formula, "data": data}
        pvalues = _altmann(forest, measured.to_numpy(), count, given)
    return measured.to_frame().assign(pvalue=np.where(measured.isna(), np.nan, pvalues))
