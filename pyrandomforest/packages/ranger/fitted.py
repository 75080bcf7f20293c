"""A forest with ranger's settings and importance: how it is measured, combined and stored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np

from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.messages import ArgumentNames, using_names, warn
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import TrainingSet, match_labels
from pyrandomforest.data.compact import side_by_side, take_rows
from pyrandomforest.data.task import Task
from pyrandomforest.engine.accumulators.errors import OutOfBag
from pyrandomforest.engine.accumulators.importance import (
    ImpurityDecrease,
    PermutationImportance,
)
from pyrandomforest.engine.accumulators.leaves import TrainingLeaves
from pyrandomforest.engine.accumulators.trees import InBag, KeptTrees
from pyrandomforest.engine.checks import FIT_AND_COMBINE
from pyrandomforest.engine.clusters import clusters_of, shuffled_rows
from pyrandomforest.engine.fit import Execution, add_trees
from pyrandomforest.engine.forest import PARALLEL, RANGER, Forest
from pyrandomforest.engine.growers.ranger_stream.generator import tree_seeds
from pyrandomforest.engine.merging import join_forests, merge, with_common_factors
from pyrandomforest.engine.quantiles import one_response_a_leaf
from pyrandomforest.engine.storage import read_forest, write_forest
from pyrandomforest.metrics.concordance import concordance
from pyrandomforest.model.growing import extend
from pyrandomforest.packages.ranger.curves import oob_curves, sparse_curves, sparse_oob_curves
from pyrandomforest.packages.ranger.permutation import (
    moments_of,
    permutation_accumulators,
    permutation_figures,
    pooled_moments,
    pop_totals,
)
from pyrandomforest.rbase.random import Stream
from pyrandomforest.storage.records import Array, Record, Size, Value
from pyrandomforest.storage.state import State, require

ARGUMENT_NAMES = ArgumentNames(
    ntree="num_trees",
    nodesize="min_node_size",
    maxnodes="max_depth",
    keep_forest="write_forest",
    sampsize="sample_fraction",
    n_jobs="num_threads",
)
_SEED_STRIDE = 0x9E3779B9
"""2**32 over the golden ratio, whose multiples spread evenly over ranger's seeds."""


class Modes(NamedTuple):
    """The settings that shape ranger's results, and that a `Forest` does not hold."""

    n_rows: int = 1
    splitrule: str = ""
    importance: str = "none"
    scale_importance: bool = False
    factors: str = "ignore"
    replace: bool = True
    oob_error: bool = True
    node_stats: bool = False
    numeric_classes: bool = False
    """Whether the classes were given as numbers, and so are predicted as numbers."""
    weighted: bool = False
    """Whether the fit had `case_weights`."""
    given_bags: bool = False
    """Whether the fit had `inbag`. `OutOfBag` says so too, but small files leave that out."""


@dataclass
class RangerForest(Forest):
    """A forest from `ranger`. It is a probability forest if `params.class_shares` is set."""

    modes: Modes = field(default_factory=Modes)
    figures: dict[str, np.ndarray] = field(default_factory=dict)
    """Finished results, by the names in `_figure_record`."""

    @property
    def treetype(self) -> str:
        if self.params.class_shares:
            return "Probability estimation"
        if self.task == Task.SURVIVAL:
            return "Survival"
        return "Classification" if self.n_classes else "Regression"

    @property
    def class_numbers(self) -> Sequence[Any]:
        """The numbers by which ranger knows the classes: their own values, or codes from 1."""
        return self.schema.classes if self.modes.numeric_classes else range(1, self.n_classes + 1)

    @property
    def has_impurity_importance(self) -> bool:
        """Whether its importance is what its own splits gained, as `ImpurityDecrease` has it."""
        has_copies = self.engine == RANGER and self.modes.importance == "impurity_corrected"
        return has_copies or self.modes.importance == "impurity"

    @property
    def has_oob_curves(self) -> bool:
        return self.task == Task.SURVIVAL and self.modes.oob_error

    @property
    def bags(self) -> Ints | None:
        """How often each tree drew each row, `(n_trees, n_rows)`, if that was kept."""
        kept = self.get(InBag)
        counts = self.figures.get("inbag") if kept is None else kept.counts
        return None if counts is None else counts[: self.n_trees].astype(np.int32, copy=False)

    def could_have_grown_on(self, rows: TrainingSet) -> bool:
        """Say whether rows agree with all that the forest still knows of its training rows."""
        if self.training is not None:
            return rows.fingerprint == self.training.fingerprint
        if len(rows) != self.modes.n_rows or len(rows.schema.classes) != self.n_classes:
            return False
        if self.n_classes:
            return -1 not in match_labels(list(rows.schema.classes), self.schema.classes)
        # All that is left of the response is its variance, in the error and the R squared.
        error, r_squared = self.figures.get("errors", [np.nan] * 2)
        gap = abs(np.var(rows.targets, ddof=1) * (1 - r_squared) - error)
        return bool(np.isnan(gap) or gap <= 1e-6 * error)

    def has_its_error_on(self, rows: TrainingSet) -> bool:
        """Say whether the rows' response gives the out-of-bag error that R's file records."""
        predicted, y = self.figures.get("predictions"), rows.targets
        if predicted is None or np.isnan(error := self.figures["errors"][0]):
            return True
        if self.task == Task.SURVIVAL:  # Rounding can tip a few ties.
            found = (1 - concordance(predicted, y, as_ranger) for as_ranger in (True, False))
            return any(abs(each - error) < 1e-3 for each in found)
        if self.params.class_shares:
            misses = 1 - predicted[np.arange(len(y)), y.astype(np.intp)]
        elif self.n_classes:
            misses = np.where(predicted < 0, np.nan, predicted != y)
        else:
            misses = predicted - y
        return bool(abs(np.nanmean(misses**2) - error) <= 1e-6 * error)


_MODES = Record(
    Modes,
    key="ranger",
    n_rows=Value(int, within=(1, 2**31 - 1)),
    splitrule=Value(str),
    importance=Value(str),
    scale_importance=Value(bool),
    factors=Value(str),
    replace=Value(bool),
    oob_error=Value(bool),
    node_stats=Value(bool),
    numeric_classes=Value(bool),
    weighted=Value(bool, default=False, since=3),
    given_bags=Value(bool, default=False, since=3),
)


def _figure_record(forest: Forest) -> Record:
    shapes: dict[str, tuple[Size, ...]] = {
        "importance": ("n_columns",),
        "local_importance": ("n_rows", "n_columns"),
        # The number of trees that had out-of-bag rows, their mean figure and its standard error.
        "permutations": (3, "n_columns"),
        "node_responses": ("n_nodes",),
        # A survival forest's out-of-bag curves, as `sparse_curves` gives them.
        "oob_chf": (None, 2),
        # The rest come from R's files, which lack the response that they are worked out from.
        "predictions": ("n_rows", "n_classes") if forest.params.class_shares else ("n_rows",),
        "errors": (2,),
        "confusion": ("n_classes", None),
        "inbag": ("n_trees", "n_rows"),
        "oob_responses": ("n_rows", None),
    }
    arrays = {name: Array(np.float64, *shape, default=None) for name, shape in shapes.items()}
    return Record(key="ranger.figures", **arrays)


def figures_to_keep(forest: RangerForest, n_jobs: int) -> dict[str, np.ndarray]:
    """Return the figures, with the out-of-bag curves, which otherwise need the rows and trees."""
    steps = sparse_oob_curves(forest, n_jobs) if forest.has_oob_curves else None
    return forest.figures | ({} if steps is None else {"oob_chf": steps})


def write_ranger(forest: RangerForest, state: State) -> None:
    write_forest(forest, state)
    _MODES.write(state, forest.modes)
    _figure_record(forest).write(state, figures_to_keep(forest, thread_count(None)))


def read_ranger(state: State) -> RangerForest:
    modes = _MODES.read(state)
    forest = RangerForest(**vars(read_forest(state)), modes=modes)
    require(forest.training is None or modes.n_rows == len(forest.rows), "ranger.n_rows is wrong")
    oob, kept = forest.get(OutOfBag), forest.get(KeptTrees)
    require(oob is None or oob.given_bags == modes.given_bags, "ranger.given_bags is inconsistent")
    require(forest.schema.response is not None, "the forest has no response")
    require(forest.n_classes or not forest.params.class_shares, "a regression has probabilities")
    is_numeric = all(not isinstance(label, str) for label in forest.schema.classes)
    require(is_numeric or not modes.numeric_classes, "the classes are not numbers")
    sizes = {"n_rows": modes.n_rows, "n_nodes": len(kept.trees.nodes) if kept else 0}
    figures = _figure_record(forest).read(state, **forest.sizes() | sizes)
    forest.figures = {name: each for name, each in figures.items() if each is not None}
    if permuted := forest.get(PermutationImportance):  # Version 2 kept these sums instead.
        forest.figures["permutations"] = moments_of(permuted)
        del forest.results[PermutationImportance]
    if (steps := figures["oob_chf"]) is not None:
        n_cells = modes.n_rows * len(forest.params.time_points)
        require((steps >= 0).all() and (steps[:, 0] < n_cells).all(), "a step is out of range")
    if (counts := figures["confusion"]) is not None:
        require(counts.shape[1] - forest.n_classes in (0, 1), "confusion has the wrong shape")
    if forest.treetype == "Classification" and (codes := figures["predictions"]) is not None:
        require(np.isin(codes, np.arange(-1, forest.n_classes)).all(), "a class is unknown")
    return forest


def _corrected_impurity(forest: Forest, n_trees: int, execution: Execution) -> Floats:
    """Return each column's impurity decrease less that of a permuted copy (Nembrini et al., 2018).

    The copies compete in a forest of their own, so that the one that predicts never splits on
    them. Under bags of whole subjects a copy is shuffled by subject, or it would be a weaker rival.
    Its trees have the same numbers as the forest's last `n_trees`.
    """
    rows, params = forest.rows, forest.params
    width, seed = len(rows.x), execution.seed or 0
    order = shuffled_rows(clusters_of(rows), Stream(seed % 2**31))
    schema = replace(rows.schema, predictors=rows.schema.predictors * 2)
    doubled = replace(rows, schema=schema, x=side_by_side(rows.x, take_rows(rows.x, order)))
    params = params._replace(
        class_shares=False,
        column_weights=np.tile(params.column_weights, 2),
        always_split=np.concatenate([params.always_split, params.always_split + width]),
    )
    rival = Forest(
        schema, params, forest.options, forest.engine, runs=forest.runs[:-1], training=doubled
    )
    rival.put(decrease := ImpurityDecrease.start(rival))
    add_trees(rival, n_trees, execution)
    return (decrease.totals[:width] - decrease.totals[width:]) / n_trees


def take_importance(
    forest: RangerForest, n_trees: int, execution: Execution, local: bool
) -> dict[str, Floats]:
    """Remove the accumulators of the trees that were just added, and return ranger's figures."""
    if forest.has_impurity_importance:
        return {"importance": forest[ImpurityDecrease].totals / forest.n_trees}
    if forest.modes.importance == "impurity_corrected":
        return {"importance": _corrected_impurity(forest, n_trees, execution)}
    if forest.modes.importance != "permutation":
        return {}
    overall, by_row = pop_totals(forest, local)
    figures = permutation_figures(moments_of(overall), forest.modes.scale_importance)
    return figures | ({"local_importance": by_row.T.copy() / n_trees} if local else {})


def _is_scaled(forest: RangerForest) -> bool:
    """Say whether its importance is divided by its spread. Only R's call tells that of R's."""
    in_call = forest.params.lacks_sampling and re.search(r"scale\.p[\w.]* = (?!F)", forest.call)
    is_asked = forest.modes.scale_importance or bool(in_call)
    return is_asked and forest.modes.importance == "permutation"


def _pool_importance(parts: Sequence[RangerForest], whole: RangerForest) -> None:
    """Give `whole` the importance of all the parts' trees, if they all measured it alike."""

    def stacked(name: str) -> Floats:
        places = (match_labels(whole.schema.names, part.schema.names) for part in parts)
        return np.array([p.figures[name][..., own] for p, own in zip(parts, places, strict=True)])

    names = {"importance", "permutations", *["local_importance"] * (whole.training is not None)}
    names = names.intersection(*(part.figures for part in parts))
    if len({part.modes.importance for part in parts}) > 1:
        names = set()
    elif "permutations" not in names and any(map(_is_scaled, parts)):
        warn("The importance is left out: it was scaled by a spread that the file does not hold.")
        names = set()
    sizes = [part.n_trees for part in parts]
    whole.figures = {name: np.average(stacked(name), 0, sizes) for name in names - {"permutations"}}
    if "permutations" in names:
        moments = pooled_moments(stacked("permutations"))
        whole.figures |= permutation_figures(moments, whole.modes.scale_importance)
    if "importance" not in names:
        whole.modes = whole.modes._replace(importance="none")


def _pool_curves(parts: Sequence[RangerForest], whole: RangerForest, n_jobs: int) -> None:
    """Average the parts' out-of-bag curves, for a forest that lacks the rows to work them out."""
    sums, counts = np.zeros(()), np.zeros(())
    for part in parts:
        times = part[OutOfBag].scores.times[:, None]
        own = oob_curves(part, part.figures.get("oob_chf"), np.zeros(len(times)), n_jobs)
        if own is None:
            return
        sums, counts = sums + np.nan_to_num(own) * times, counts + times
    whole.figures["oob_chf"] = sparse_curves(sums / np.maximum(counts, 1))


def _seed_with_fewest_repeats(forest: Forest, seed: int, how_many: int) -> int:
    """Return `seed` for more of ranger's trees or, if that would repeat some, another seed.

    A tree's seed is its number times its forest's, so tree 11 of seed 1 is tree 1 of seed 11.
    """
    used = np.concatenate([tree_seeds(run.seed, range(run.first, run.stop)) for run in forest.runs])

    def n_distinct(candidate: int) -> int:
        first = max((run.stop for run in forest.runs if run.seed == candidate), default=0)
        return len(np.union1d(used, tree_seeds(candidate, range(first, first + how_many))))

    return max(((seed + step * _SEED_STRIDE) % 2**32 for step in range(8)), key=n_distinct)


@extend.register
def _add_ranger_trees(forest: RangerForest, how_many: int, execution: Execution) -> None:
    modes, before, local = forest.modes, replace(forest), "local_importance" in forest.figures
    if modes.given_bags:
        raise ValueError(f"inbag gave the bags, and so there are none for more. {FIT_AND_COMBINE}")
    if modes.weighted and forest.rows.weights is None:
        raise ValueError(
            "This forest was kept without its weights, since they repeat a predictor, so it "
            f"cannot draw more bags. {FIT_AND_COMBINE}"
        )
    if modes.importance == "permutation":
        for kind in permutation_accumulators(forest.task, forest.params.class_shares, local):
            forest.put(kind.start(forest))
    if forest.engine == RANGER:
        execution = execution._replace(
            seed=_seed_with_fewest_repeats(forest, execution.seed or 0, how_many)
        )
    with using_names(ARGUMENT_NAMES):
        add_trees(forest, how_many, execution)
    forest.figures = take_importance(forest, how_many, execution, local)
    if not forest.has_impurity_importance:  # Those totals carry on by themselves.
        _pool_importance([before, replace(forest, n_trees=how_many)], forest)
    if "node_responses" in before.figures and TrainingLeaves not in forest.results:
        warn(
            "The result predicts no quantiles, since its parts counted the rows in different ways."
        )


def _refuse_shared_trees(whole: Forest) -> None:
    """A tree's seed is a multiple of its forest's. Unrelated seeds very rarely share even one."""
    trees = {
        (run.rows, run.settings, seed)
        for run in whole.runs
        for seed in tree_seeds(run.seed, range(run.first, run.stop)).tolist()
    }
    if len(trees) < 0.99 * whole.n_trees:
        raise ValueError(
            f"These forests repeat {whole.n_trees - len(trees):,} trees, because in ranger small "
            "seeds such as 1 and 2 give some of the same trees. Give each its own random_state "
            "in place of seed, call set_seed once before them all, or use grow() to add trees."
        )


@join_forests.register
def _join_rangers(first: RangerForest, others: Sequence[Forest], n_jobs: int) -> RangerForest:
    parts = [
        part if isinstance(part, RangerForest) else RangerForest(**vars(part))
        for part in with_common_factors([first, *others])
    ]
    whole = cast(RangerForest, merge(parts, n_jobs))
    if whole.engine == RANGER:
        _refuse_shared_trees(whole)
    copies = {part.params.shuffled_copies for part in parts}
    whole.params = whole.params._replace(shuffled_copies=any(copies))
    # ranger's grower cannot add to mixed trees, nor to factors that may now have too many sets.
    if whole.engine == RANGER and (len(copies) > 1 or parts[0] is not first):
        whole.engine = PARALLEL
    whole.modes = first.modes._replace(
        factors=first.modes.factors if parts[0] is first else "partition",
        oob_error=all(part.modes.oob_error for part in parts),
        given_bags=any(part.modes.given_bags for part in parts),
    )
    if oob := whole.get(OutOfBag):
        oob.given_bags = whole.modes.given_bags
    _pool_importance(parts, whole)
    if whole.has_oob_curves and whole.training and not whole.rows.has_x:
        _pool_curves(parts, whole, n_jobs)
    has_quantiles = all(TrainingLeaves in p.results or "node_responses" in p.figures for p in parts)
    if has_quantiles and TrainingLeaves not in whole.results:
        # No one set of rows fills all the leaves, so each keeps one response, as in R's ranger.
        picked = [
            part.figures["node_responses"]
            if "node_responses" in part.figures
            else one_response_a_leaf(part, part[KeptTrees].trees)
            for part in parts
        ]
        whole.figures["node_responses"] = np.concatenate(picked)
    return whole
