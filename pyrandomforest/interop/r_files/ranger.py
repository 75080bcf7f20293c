"""A `ranger` object of R's as a forest."""

from typing import Any

import numpy as np

from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.messages import warn
from pyrandomforest.data import Label, Schema, Variable, as_label, match_labels
from pyrandomforest.data.columns.labels import repeated
from pyrandomforest.forest.accumulators.importance import ImpurityDecrease
from pyrandomforest.forest.accumulators.trees import KeptTrees
from pyrandomforest.forest.base import MAX_TREES, PARALLEL, OutputOptions
from pyrandomforest.forest.ranger import Ranger
from pyrandomforest.forest.ranger.fitted import Modes, RangerForest
from pyrandomforest.forest.settings import read_cutoff
from pyrandomforest.growers.params import NO_LIMIT, TreeParams
from pyrandomforest.interop.r_files.language import call_text
from pyrandomforest.interop.r_files.models import Model
from pyrandomforest.interop.r_files.reading import origin
from pyrandomforest.interop.r_files.trees import MAX_R_LEVELS, in_days
from pyrandomforest.interop.r_files.values import Value, as_integers
from pyrandomforest.interop.r_files.variables import ColumnHints, read_predictors
from pyrandomforest.storage.state import require
from pyrandomforest.trees.assembly import assemble
from pyrandomforest.trees.format import LEAF, Trees

_PROBABILITY = "Probability estimation"
_ERRORS = ("prediction.error", "r.squared")


def _end_to_end(parts: list[Value], sizes: list[int]) -> Floats:
    require(len(parts) == len(sizes), "the trees' parts differ in number")
    return np.concatenate([part.numbers(size) for part, size in zip(parts, sizes, strict=True)])


def _response(rf: Value, values: Floats) -> Variable:
    """`values` has the sorted numbers by which the trees know their classes."""
    name, labels = "".join(rf["dependent.variable.name"].texts()) or "y", rf["forest"]["levels"]
    if not len(values):
        return Variable(name)
    if not labels:
        return Variable(name, "factor", tuple(map(as_label, values.tolist())))
    texts, codes = labels.texts(), as_integers(values, "class.values")
    require(1 <= codes[0] <= codes[-1] <= len(texts), "class.values is out of range")
    return Variable(name, "factor", tuple(texts[code - 1] for code in codes))


def _predictors(model: Model, hints: ColumnHints) -> list[Variable]:
    kept = model.forest["forest"]
    names = kept["independent.variable.names"].texts()
    require(names and not repeated(names), "the predictors' names are missing or repeated")
    labels = [kept["covariate.levels"][name] for name in names]
    is_ordered = kept["is.ordered"].numbers(len(names))
    ncats = [
        1 if ordered else len(own) or len(hints.levels.get(name, ())) or 2
        for name, ordered, own in zip(names, is_ordered, labels, strict=True)
    ]
    require(max(ncats) <= MAX_R_LEVELS, "a factor has more levels than ranger can partition")
    return read_predictors(model, list[Label](names), ncats, labels, hints)


def _leaf_shares(kept: Value, sizes: list[int], is_leaf: np.ndarray) -> Floats:
    """Return the class shares of the leaves, `(n_leaves, n_classes)`, in sorted class order."""
    values = kept["class.values"].numbers()
    nodes = [node for tree in kept["terminal.class.counts"].items() for node in tree.items()]
    require(len(nodes) == sum(sizes), "terminal.class.counts has the wrong size")
    shares = [nodes[place].numbers(len(values)) for place in np.flatnonzero(is_leaf)]
    return np.array(shares).take(np.argsort(values), axis=1)


def _trees(kept: Value, schema: Schema, classes: Floats, probability: bool) -> Trees:
    sizes = [len(tree) for tree in kept["split.varIDs"].items()]
    children = [tree.items() for tree in kept["child.nodeIDs"].items()]
    require(sizes and all(len(each) in (2, 3) for each in children), "child.nodeIDs is not valid")
    # A third list, which only a fit on missing values has, holds the child that they go to.
    left, right, default = (_end_to_end([c[k] for c in children], sizes) for k in (0, 1, -1))
    has_default = len(children[0]) == 3
    is_leaf, values = left == 0, _end_to_end(kept["split.values"].items(), sizes)
    column = as_integers(_end_to_end(kept["split.varIDs"].items(), sizes), "split.varIDs")
    require(((column >= 0) & (column < len(schema.names))).all(), "a split's column is unknown")
    column[is_leaf] = LEAF
    n_levels = np.append(schema.n_levels, 0)[column]
    by_set, threshold = n_levels > 0, np.where(is_leaf, 0.0, values)
    require(((values[by_set] >= 0) & (values[by_set] < 2.0**64)).all(), "a split is not valid")
    # ranger lists the levels that go right.
    every_level = (np.uint64(1) << n_levels[by_set].astype(np.uint64)) - np.uint64(1)
    level_sets = ~values[by_set].astype(np.uint64) & every_level
    missing_go_to_left = (default != right) | (not has_default)
    if not has_default:  # In a set, ranger then reads a missing value as the first level.
        missing_go_to_left[by_set] = level_sets & np.uint64(1) > 0
    timed = np.array([*(each.zone is not None for each in schema.predictors), False])[column]
    threshold[timed] = in_days(threshold[timed])
    value, vectors = np.where(is_leaf, values, 0.0), None
    if probability:
        shares = _leaf_shares(kept, sizes, is_leaf)
        value[is_leaf], threshold[is_leaf] = shares.argmax(axis=1), shares.max(axis=1) < 1
        vectors = shares[shares.max(axis=1) < 1]
    elif len(classes):
        require(np.isin(value[is_leaf], classes).all(), "a leaf has an unknown class")
        value[is_leaf] = np.searchsorted(classes, value[is_leaf])
    starts = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
    nodes = starts, column, threshold, value, np.zeros(len(column), np.int32), level_sets
    trees = assemble(*nodes, schema.n_levels, len(classes), missing_go_to_left, vectors)
    in_order = (left == trees.nodes["left"]) & (right == left + 1)
    require(in_order[~is_leaf].all(), "a tree's nodes are not in the order in which R makes them")
    return trees


def _places(labels: list[Any], schema: Schema) -> Ints:
    """Return where each of the forest's classes is among R's labels, or -1."""
    return np.array(match_labels(list(schema.classes), labels), np.int32)


def _predictions(rf: Value, forest: RangerForest) -> Floats:
    given, n_rows, schema = rf["predictions"], forest.modes.n_rows, forest.schema
    if forest.params.class_shares:
        names: list[Any] = given.dimnames(1)
        if forest.modes.numeric_classes:
            names = rf["forest"]["class.values"].numbers().tolist()
        return given.numbers(n_rows, len(names)).take(_places(names, schema), axis=1)
    if not forest.n_classes:
        return given.numbers(n_rows)
    known: Any = _places(given.attribute("levels").texts(), schema) + 1
    known = schema.classes if forest.modes.numeric_classes else known
    codes = {float(number): code for code, number in enumerate(known)}
    return np.array([codes.get(number, -1) for number in given.numbers(n_rows).tolist()], float)


def _figures(rf: Value, forest: RangerForest) -> dict[str, np.ndarray]:
    n_rows, n_trees, schema = forest.modes.n_rows, forest.n_trees, forest.schema
    errors = [rf[name].numbers(1)[0] if rf[name] else np.nan for name in _ERRORS]
    found = {"errors": np.array(errors)}
    if len(rf["predictions"]):
        found["predictions"] = _predictions(rf, forest)
    if table := rf["confusion.matrix"]:
        true, predicted = table.dimnames(0), table.dimnames(1)
        counts = np.pad(table.numbers(len(true), len(predicted)), (0, 1))  # For the place -1.
        found["confusion"] = counts[np.ix_(_places(true, schema), _places(predicted, schema))]
    if rf["variable.importance"]:
        found["importance"] = rf["variable.importance"].numbers(len(schema.names))
    if local := rf["variable.importance.local"]:
        found["local_importance"] = local.numbers(n_rows, len(schema.names))
    if rf["inbag.counts"]:
        counts = _end_to_end(rf["inbag.counts"].items(), [n_rows] * n_trees)
        found["inbag"] = as_integers(counts, "inbag.counts").reshape(n_trees, n_rows).astype(float)
    if sampled := rf["random.node.values"]:
        values, sizes = sampled.numbers(len(sampled) // n_trees, n_trees).T, _sizes(forest)
        require(values.shape[1] >= sizes.max(), "random.node.values has the wrong size")
        found["node_responses"] = values[np.arange(values.shape[1]) < sizes[:, None]]
    if sampled := rf["random.node.values.oob"]:
        found["oob_responses"] = sampled.numbers(n_rows, len(sampled) // n_rows)
    return found


def _sizes(forest: RangerForest) -> np.ndarray:
    return np.diff(forest[KeptTrees].trees.starts)


def _setting(rf: Value, name: str, default: int = 0) -> int:
    """Read a size. Of one for each class, the largest stands for all."""
    return int(rf[name].numbers().max()) if len(rf[name]) else default


def as_ranger(model: Model, hints: ColumnHints) -> Ranger:
    """Convert R's forest, and put it through all the checks that `load` makes."""
    rf, kept = model.forest, model.forest["forest"]
    treetype, n_trees = "".join(rf["treetype"].texts()), rf["num.trees"].count()
    require(treetype != "Survival", "it is a survival forest, which is not ported from ranger yet")
    require(treetype in ("Classification", "Regression", _PROBABILITY), "its treetype is unknown")
    require(kept, "the forest has no trees. In R, fit it with write.forest = TRUE")
    require(0 < n_trees <= MAX_TREES, "num.trees is out of range")
    require(not kept["dependent.varID"], "a ranger before 0.12 wrote it. Fit it with a later one")
    classes = np.empty(0) if treetype == "Regression" else np.sort(kept["class.values"].numbers())
    schema = Schema(tuple(_predictors(model, hints)), _response(rf, classes), None, "learn")
    params = TreeParams(
        mtry=rf["mtry"].count(),
        na_learn=True,
        class_shares=treetype == _PROBABILITY,
        max_depth=_setting(rf, "max.depth") or NO_LIMIT,
        min_node_size=_setting(rf, "min.node.size"),
        num_random_splits=_setting(rf, "num.random.splits"),
    )
    modes = Modes(
        n_rows=rf["num.samples"].count(),
        splitrule="".join(rf["splitrule"].texts()),
        importance="".join(rf["importance.mode"].texts()).replace("unbiased", "corrected"),
        factors="partition" if schema.n_levels.any() else "ignore",
        replace=bool(_setting(rf, "replace", 1)),
        numeric_classes=len(classes) > 0 and not kept["levels"],
    )
    options, call = (
        OutputOptions(read_cutoff(None, schema.classes)),
        call_text(rf["call"], "ranger"),
    )
    forest = RangerForest(schema, params, options, PARALLEL, call, n_trees, modes=modes)
    forest.put(ImpurityDecrease(np.full(len(schema.names), np.nan)))
    forest.put(KeptTrees(_trees(kept, schema, classes, params.class_shares)))
    require(len(_sizes(forest)) == n_trees, "num.trees does not match the trees")
    forest.runs = (origin(forest),)
    try:
        forest.figures = _figures(rf, forest)
    except ValueError as fault:  # People cut these results down, to make the file small.
        warn(f"The forest predicts, but its other results are left out, since {fault}.")
    return Ranger._read(Ranger(forest)._state())
