"""`ranger()`: its three interfaces to the data, and its arguments translated for the one fit."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from pyrandomforest._util.arguments import flag, named_arguments, whole_number
from pyrandomforest._util.fields import records_call
from pyrandomforest._util.messages import using_names
from pyrandomforest.data import TrainingSet, as_frame, caller_scope, formula_or_table, read_training
from pyrandomforest.data.columns.tables import column_names
from pyrandomforest.data.formula.syntax import quote_name
from pyrandomforest.data.formula.terms import with_products
from pyrandomforest.data.survival import surv_name
from pyrandomforest.data.task import Task
from pyrandomforest.engine import checks
from pyrandomforest.engine.accumulators.errors import OutOfBagShares
from pyrandomforest.engine.accumulators.leaves import TrainingLeaves
from pyrandomforest.engine.accumulators.trees import InBag, KeptTrees
from pyrandomforest.engine.fit import fit
from pyrandomforest.engine.forest import MAX_TREES, Accumulator, OutputOptions
from pyrandomforest.engine.growers.ranger_stream.generator import tree_seeds
from pyrandomforest.engine.settings import read_cutoff
from pyrandomforest.model.r_forests import refit_r_forest, settings_in_call
from pyrandomforest.packages.inputs import has_logical_response, with_classes, with_missing_sides
from pyrandomforest.packages.ranger import digits, settings
from pyrandomforest.packages.ranger.fitted import (
    ARGUMENT_NAMES,
    Modes,
    RangerForest,
    figures_to_keep,
    take_importance,
)
from pyrandomforest.packages.ranger.model import Ranger
from pyrandomforest.packages.ranger.permutation import permutation_accumulators
from pyrandomforest.rbase.random import follows_r


def _interface(given: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    """Return `(formula, None, data)` or `(x, y, None)`."""
    formula, data, x, y = map(given.get, ("formula", "data", "x", "y"))
    name, status = given.get("dependent_variable_name"), given.get("status_variable_name")
    if status is not None and name is None:
        raise TypeError("status_variable_name goes with dependent_variable_name, the time.")
    if name is not None:
        if data is None or not (formula is None and x is None and y is None):
            raise TypeError("dependent_variable_name goes with data alone, not a formula, x or y.")
        formula = f"{quote_name(str(name)) if status is None else surv_name([name, status])} ~ ."
    if formula is not None and not isinstance(formula, str):
        raise TypeError(
            f'formula must be text, such as "y ~ .", not {type(formula).__name__}. Give '
            "predictors and a response by name: ranger(x=..., y=...)."
        )
    if formula is None and (x is None or y is None):
        raise TypeError(
            "ranger() needs a formula and data, dependent_variable_name and data, or x and y."
        )
    return formula_or_table("ranger", x, y, formula, data)


def read_rows(given: Mapping[str, Any], compact: bool = False) -> tuple[TrainingSet, bool]:
    """Read those of `ranger`'s arguments that describe the rows.

    Also say whether the response is True and False, which ranger takes as classes.
    """
    x, y, data = _interface(given)
    scope, products = caller_scope(), dict[str, list[str]]()
    if isinstance(x, str):
        columns = None if data is None else list(map(str, column_names(as_frame(data))))
        x, products = with_products(x, columns)
    action = given.get("na_action") or "na_learn"
    weights = given.get("case_weights")
    how: dict[str, Any] = {"scope": scope, "can_learn": True, "compact": compact, "survival": True}
    rows = read_training(
        x, y, data, na_action=action, weights=weights, clusters=given.get("clusters"), **how
    )
    if rows.y is None:
        raise ValueError('ranger() needs a response, as in "y ~ .".')
    if products:
        named = (
            replace(each, name=":".join(products[each.name])) if each.name in products else each
            for each in rows.schema.predictors
        )
        rows = replace(rows, schema=replace(rows.schema, predictors=tuple(named)))
    return rows, has_logical_response(rows, x, y, data, compact)


def _with_ordered_factors(rows: TrainingSet) -> TrainingSet:
    """Take each factor as an ordered one, as `respect_unordered_factors="ignore"` does."""
    predictors = (
        replace(each, kind="ordered") if n_levels else each
        for each, n_levels in zip(rows.schema.predictors, rows.schema.n_levels, strict=True)
    )
    return replace(rows, schema=replace(rows.schema, predictors=tuple(predictors)))


@named_arguments
@records_call
def ranger(
    formula: str | None = None,
    data: Any = None,
    num_trees: int = 500,
    mtry: float | Callable[[int], float] | None = None,
    importance: str = "none",
    write_forest: bool = True,
    probability: bool = False,
    min_node_size: int | None = None,
    min_bucket: int | None = None,
    max_depth: int | None = None,
    replace: bool = True,
    sample_fraction: Any = None,
    case_weights: Any = None,
    class_weights: Any = None,
    splitrule: str | None = None,
    num_random_splits: int = 1,
    *,
    alpha: float = 0.5,
    minprop: float = 0.1,
    poisson_tau: float = 1,
    split_select_weights: Any = None,
    always_split_variables: Any = None,
    respect_unordered_factors: str | bool | None = None,
    scale_permutation_importance: bool = False,
    local_importance: bool = False,
    regularization_factor: Any = 1,
    regularization_usedepth: bool = False,
    keep_inbag: bool = False,
    inbag: Any = None,
    holdout: bool = False,
    quantreg: bool = False,
    time_interest: Any = None,
    oob_error: bool = True,
    num_threads: int | None = None,
    save_memory: bool = False,
    verbose: bool = True,
    node_stats: bool = False,
    seed: int | None = None,
    na_action: Any = "na.learn",
    dependent_variable_name: str | None = None,
    status_variable_name: str | None = None,
    classification: bool | None = None,
    x: Any = None,
    y: Any = None,
    clusters: Any = None,
    random_state: Any = None,
    client: Any = None,
) -> Ranger:
    """Grow a classification, probability, regression or survival forest, as R's ranger does.

    With `seed`, or after `set_seed`, the trees are R's digit for digit, but for a few settings.
    Otherwise they come from the faster parallel engine. The result's `engine` tells which. Each
    tree grows on a random sample of the rows, called its bag.

    `alpha`, `minprop`, `poisson_tau`, `regularization_factor`, `regularization_usedepth` and
    `holdout` belong to parts of ranger that are not ported. `save_memory` has no effect.

    Args:
        formula: The model, such as "y ~ ." or "Surv(time, status) ~ .". An interaction `a:b` is
            the product of two numbers.
        data: The table in which the formula's names are looked up.
        num_trees: The number of trees.
        mtry: How many predictors are tried at each split, or a function that gives this from the
            number of predictors. The default is the square root of that number, rounded down, or
            in survival up.
        importance: The measure of importance: "none", "impurity", "impurity_corrected" or
            "permutation".
        write_forest: Whether to keep the trees, which predicting needs.
        probability: Whether to predict the classes' probabilities.
        min_node_size: A node with this many rows or fewer is not split. The default is 1 in
            classification, 10 for probabilities, 5 in regression and 3 in survival.
        min_bucket: The fewest rows that a leaf may hold. A row counts as often as it was drawn.
            The default is 1, or 3 in survival.
        max_depth: The most splits on the way to a leaf. None or 0 for no limit.
        replace: Whether bags are drawn with replacement.
        sample_fraction: A bag's size as a share of all the rows, or one such share for each class.
            The default is 1, or 0.632 without replacement.
        case_weights: Each row's weight in drawing the bags, or a column's name.
        class_weights: Each class's weight in splits and votes, in level order or as a dict.
        splitrule: "gini", "variance" or "logrank" for the best split, or "extratrees" for random
            ones.
        num_random_splits: The splits that "extratrees" tries in each predictor.
        split_select_weights: Each predictor's weight, from 0 to 1, in being tried.
        always_split_variables: The names of predictors that are tried beside the `mtry`.
        respect_unordered_factors: "partition" searches sets of a factor's levels at each split,
            "order" orders them by the response, and "ignore" splits them in the order that they
            have. The default is "partition". With `seed`, or after `set_seed` without
            `random_state`, it is R's: "ignore", except for "extratrees".
        scale_permutation_importance: Whether to divide permutation importance by its spread
            over the trees.
        local_importance: Whether to measure permutation importance for each row too.
        keep_inbag: Whether to keep the bags, which standard errors need.
        inbag: Bags of your own: for each tree, how often it draws each row. Rows that every bag
            draws equally often are one subject, which corrected importance shuffles as a whole.
        quantreg: Whether to keep the leaves' responses, which quantiles need.
        time_interest: In survival, the times at which curves are given, or how many of the event
            times to take. All the event times by default.
        oob_error: Whether to find the out-of-bag predictions and their error. With small bags of
            a large table, that is most of a fit's work.
        num_threads: The most threads to use. Every core by default.
        verbose: Whether a long fit shows a progress bar.
        node_stats: Whether `treeInfo` gives the size of each node.
        seed: It gives the forest that R gives with this seed. With neither this nor
            `random_state`, the seed comes from R's stream after `set_seed`.
        na_action: "na.learn" to split on missing values, "na.omit" or "na.fail".
        dependent_variable_name: The response's column in `data`, in place of a formula.
        status_variable_name: The status's column, if that response is a survival time.
        classification: Whether the values of a numeric response are classes.
        x: The predictors, in place of a formula and data.
        y: The response that goes with `x`. In survival it has two columns, as `Surv` returns.
        clusters: Each row's subject, site or block, as in `randomForest`.
        random_state: A whole number or a NumPy generator that fixes the parallel engine's forest,
            in place of `seed`. The fit then takes nothing from R's stream.
        client: A `dask.distributed.Client` on whose workers to grow the trees.

    >>> from pyrandomforest import load_dataset
    >>> iris = load_dataset("iris")
    >>> fit = ranger("Species ~ .", data=iris, num_trees=50, random_state=1)
    >>> fit.predict(iris.iloc[[0, 100]]).predictions.tolist()
    ['setosa', 'virginica']
    """
    arguments = dict(locals())
    training, is_logical = read_rows(arguments, compact=True)
    return fit_ranger(training, arguments | ({"classification": True} if is_logical else {}))


DEFAULTS = {name: each.default for name, each in inspect.signature(ranger).parameters.items()}


def _wanted(
    given: Mapping[str, Any], modes: Modes, task: Task, probability: bool
) -> list[type[Accumulator]]:
    keeps_trees, keeps_bags, quantreg, local = (
        flag(name, given[name])
        for name in ("write_forest", "keep_inbag", "quantreg", "local_importance")
    )
    if quantreg and (task != Task.REGRESSION or not keeps_trees):
        raise ValueError("quantreg=True needs a regression, and write_forest=True.")
    if local and modes.importance != "permutation":
        raise ValueError('local_importance=True needs importance="permutation".')
    wanted: dict[Any, bool] = {
        KeptTrees: keeps_trees or task == Task.SURVIVAL,  # Its out-of-bag curves need them.
        # `importance_pvalues` refits on the user's bags.
        InBag: keeps_bags or (modes.given_bags and modes.importance != "none"),
        TrainingLeaves: quantreg,
        OutOfBagShares: probability and modes.oob_error,
    }
    kinds = [kind for kind, is_wanted in wanted.items() if is_wanted]
    if modes.importance == "permutation":
        kinds += permutation_accumulators(task, probability, local)
    return kinds


def fit_ranger(training: TrainingSet, arguments: Mapping[str, Any]) -> Ranger:
    """Fit encoded rows with `ranger`'s arguments, except those that describe the data.

    The case weights are the rows' own.
    """
    given = {**DEFAULTS, **arguments}
    settings.refuse_unported(given)

    def chosen(name: str) -> bool:
        return given[name] is not None and flag(name, given[name])

    probability, is_survival = chosen("probability"), training.schema.task == Task.SURVIVAL
    if is_survival and (probability or chosen("classification")):
        raise ValueError("A survival forest has no classes. Drop probability and classification.")
    numeric_classes = not training.schema.classes and (probability or chosen("classification"))
    rows = with_missing_sides(with_classes(training) if numeric_classes else training)
    schema, n_trees = rows.schema, whole_number("num_trees", given["num_trees"], most=MAX_TREES)
    splitrule = settings.read_splitrule(given["splitrule"], schema.task)
    seed, random_state = given["seed"], given["random_state"]
    as_in_r = settings.is_seeded_as_in_r(seed, random_state)
    modes = Modes(
        n_rows=len(rows),
        splitrule=splitrule,
        importance=settings.read_importance(given["importance"]),
        scale_importance=chosen("scale_permutation_importance"),
        factors=settings.read_factor_mode(given["respect_unordered_factors"], splitrule, as_in_r),
        replace=chosen("replace"),
        oob_error=chosen("oob_error"),
        node_stats=chosen("node_stats"),
        numeric_classes=numeric_classes,
        weighted=rows.weights is not None,
        given_bags=given["inbag"] is not None,
    )
    params, rows = settings.read_params(given, rows, n_trees, modes, probability)
    wanted = _wanted(given, modes, schema.task, probability)
    if schema.response is not None and schema.task == Task.REGRESSION:
        checks.check_response(schema.response.name, rows.targets)
    checks.check_predictors(rows)
    execution = settings.read_seeding(seed, given["num_threads"], given["client"], random_state)
    has_digits = execution.follows_ranger and digits.has_ranger_digits(
        rows, params, modes, tree_seeds(execution.seed or 0, range(n_trees))
    )
    execution = execution._replace(shows_progress=chosen("verbose"), follows_ranger=has_digits)
    if has_digits:
        params = params._replace(shuffled_copies=modes.importance == "impurity_corrected")
        if is_survival:
            digits.warn_of_grouped_times(params, rows)
        if modes.factors == "order":
            rows = digits.with_levels_by_response(rows, training)
        if modes.oob_error and not (probability or is_survival):
            wanted.append(digits.OutOfBagTotals)
    options = OutputOptions(read_cutoff(None, schema.classes))
    if modes.factors == "ignore":
        rows = _with_ordered_factors(rows)
    names = ARGUMENT_NAMES
    if modes.given_bags:
        names = names._replace(sampsize="the counts in inbag")
    with using_names(names):
        scores_oob = modes.oob_error or modes.importance == "permutation"
        grown = fit(rows, params, options, wanted, n_trees, execution, scores_oob=scores_oob)
        if scores_oob:
            checks.warn_of_unscored_rows(grown)
        forest = RangerForest(**vars(grown), modes=modes)
        forest.figures = take_importance(forest, n_trees, execution, chosen("local_importance"))
    forest.training = replace(forest.rows, inbag=None)
    if digits.OutOfBagTotals in wanted:
        digits.finish_out_of_bag(forest)
    if has_digits and forest.has_oob_curves:
        digits.settle_tied_risks(forest, execution.n_jobs)
    if is_survival and not chosen("write_forest"):
        forest.figures = figures_to_keep(forest, execution.n_jobs)
        del forest.results[KeptTrees]
    if TrainingLeaves in wanted and follows_r(random_state):
        digits.pick_leaf_responses(forest)
    return Ranger(forest)


def own_arguments(forest: RangerForest) -> dict[str, Any]:
    """Return the arguments of `ranger` that every forest remembers, even one from R's file."""
    fields, modes = Ranger(forest), forest.modes
    same = ("num_trees", "mtry", "min_node_size", "max_depth", "replace", "splitrule")
    return {name: fields[name] for name in same} | {
        "importance": modes.importance,
        "scale_permutation_importance": modes.scale_importance,
        "respect_unordered_factors": modes.factors,
        "classification": forest.n_classes > 0,
        "probability": forest.params.class_shares,
        "num_random_splits": forest.params.num_random_splits or 1,
        "time_interest": forest.params.time_points.tolist() or None,
    }


_ONLY_IN_R_CALL = (
    *("min_bucket", "sample_fraction", "case_weights", "class_weights", "split_select_weights"),
    *("always_split_variables", "inbag", "holdout", "regularization_factor"),
)


@refit_r_forest.register(RangerForest)
def _refit_r_ranger(
    forest: RangerForest, rows: TrainingSet, n_trees: int, how: Mapping[str, Any]
) -> RangerForest:
    if not (forest.could_have_grown_on(rows) and forest.has_its_error_on(rows)):
        raise ValueError(checks.OTHER_ROWS.format("data"))
    arguments = own_arguments(forest) | settings_in_call(forest, _ONLY_IN_R_CALL)
    arguments |= {"num_trees": n_trees, "quantreg": "node_responses" in forest.figures}
    return fit_ranger(rows, {**arguments, **how, "num_threads": how["n_jobs"]})._fitted
