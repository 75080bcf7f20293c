"""The one fit: asking a grower for trees, and adding them to a forest."""

import hashlib
import threading
import time
from collections.abc import Collection, Generator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from pyrandomforest._util.messages import argument_names, progress
from pyrandomforest._util.resources import require_memory
from pyrandomforest._util.sparse import as_dense
from pyrandomforest._util.threads import in_order, stop_if_abandoned
from pyrandomforest.data import TrainingSet
from pyrandomforest.data.schema import Task
from pyrandomforest.engine import checks
from pyrandomforest.engine.accumulators import ACCUMULATORS
from pyrandomforest.engine.accumulators.errors import OutOfBag, TestErrors, VoteTotals
from pyrandomforest.engine.accumulators.importance import ImpurityDecrease
from pyrandomforest.engine.batches import BatchTask
from pyrandomforest.engine.builder import Background, ForestBuilder
from pyrandomforest.engine.distributed import grow_on_cluster
from pyrandomforest.engine.forest import (
    PARALLEL,
    R_STREAM,
    RANGER,
    Accumulator,
    Forest,
    OutputOptions,
    Run,
)
from pyrandomforest.engine.growers.base import (
    BareRoots,
    GrownTrees,
    SingleClassBags,
    TrainingArrays,
)
from pyrandomforest.engine.growers.params import NO_LIMIT, TreeParams
from pyrandomforest.engine.timeline import logrank_scores, timeline
from pyrandomforest.rbase.random import stream
from pyrandomforest.trees.importance import Permuted


class Trace:
    """Prints a growing forest's errors after every `interval` trees, or never if that is 0."""

    def __init__(self, forest: Forest, interval: int) -> None:
        self._forest, self._interval, self._n_seen = forest, interval, forest.n_trees
        results = forest.get(OutOfBag), forest.get(TestErrors)
        self._scores = [each.scores for each in results if each and len(each.scores.y)]
        if interval:
            print(self._header())

    def update(self) -> None:
        n_trees, interval = self._forest.n_trees, self._interval
        if interval:
            for scores in self._scores:
                scores.update_errors(n_trees)
            for tree in range((self._n_seen // interval + 1) * interval, n_trees + 1, interval):
                print(self._line(tree), flush=True)
            self._n_seen = n_trees

    def _header(self) -> str:
        sets = len(self._scores)
        if self._forest.task.classifies:
            classes = "".join(f"{number:7}" for number in range(1, self._forest.n_classes + 1))
            return "".join([f"ntree      OOB{classes}", f"|    Test{classes}"][:sets])
        titles = "".join(["      Out-of-bag   |", "       Test set    |"][:sets])
        return f"     |{titles}\nTree |" + "      MSE  %Var(y) |" * sets

    def _line(self, tree: int) -> str:
        """Return the line for a tree, counting from 1."""
        errors = [scores.errors[tree - 1] for scores in self._scores]
        if self._forest.task.classifies:
            cells = ["".join(f"{100 * rate:6.2f}%" for rate in rates) for rates in errors]
            return f"{tree:5}: " + "| ".join(cells)
        with np.errstate(all="ignore"):
            pairs = [(e[0], e[0] / np.var(s.y)) for e, s in zip(errors, self._scores, strict=True)]
        return f"{tree:4} |" + "".join(f" {mse:8.4g} {100 * share:8.2f} |" for mse, share in pairs)


_LEAST_SECONDS, _USUAL_SECONDS, _MOST_SECONDS = 0.003, 0.05, 0.25
"""A batch must be long enough to hide Python's cost for it, and short enough for Ctrl-C."""
_BATCHES_PER_THREAD = 24
"""A batch is longer than usual only if a thread still has this many, which bounds their memory."""
_MAX_ROWS_TIMES_TREES = 1 << 23
"""The most cells in a batch's tables, however small its bags and however quick its trees."""
_GUESSED_SECONDS = 2e-7
"""A cautious first guess at a tree's time, for each row and each column that a node tries.

Permuting a column costs about a tenth of that.
"""

# Threads add up blocks of rows side by side. The rows alone decide them, or the sums' last bits
# would depend on the threads.
_ROWS_PER_BLOCK, _MAX_BLOCKS = 5_000, 8


class Execution(NamedTuple):
    """How the trees are grown. Only the seed and `follows_ranger` change them."""

    seed: int | None
    """The seed of the trees' own streams, or None to draw from R's stream."""
    n_jobs: int
    trace: int = 0
    """The errors are printed after every so many trees, or never if it is 0."""
    client: Any = None
    shows_progress: bool = True
    follows_ranger: bool = False

    @property
    def engine(self) -> str:
        return R_STREAM if self.seed is None else RANGER if self.follows_ranger else PARALLEL


def new_forest(
    training: TrainingSet,
    params: TreeParams,
    options: OutputOptions,
    wanted: Collection[type[Accumulator]],
    engine: str,
    test_set: TrainingSet | None = None,
) -> Forest:
    """Return a forest that has no trees yet, for `add_trees`."""
    forest = Forest(training.schema, params, options, engine, training=training, test_set=test_set)
    forest.has_clusters = training.clusters is not None
    always = [OutOfBag, ImpurityDecrease, *[TestErrors] * (test_set is not None)]
    for kind in dict.fromkeys([*ACCUMULATORS, *wanted]):
        if kind in wanted or kind in always:
            forest.put(kind.start(forest))
    return forest


def fit(
    training: TrainingSet,
    params: TreeParams,
    options: OutputOptions,
    wanted: Collection[type[Accumulator]],
    n_trees: int,
    execution: Execution,
    test_set: TrainingSet | None = None,
    scores_oob: bool = True,
) -> Forest:
    """Fit a forest to encoded rows, with the `wanted` results and those that every forest has.

    Without `scores_oob`, the out-of-bag rows get no prediction. R's stream always scores them.
    """
    forest = new_forest(training, params, options, wanted, execution.engine, test_set)
    forest[OutOfBag].is_scored = scores_oob
    add_trees(forest, n_trees, execution)
    return forest


def add_trees(forest: Forest, how_many: int, execution: Execution) -> None:
    """Grow more trees, changing the forest in place."""
    start, task = forest.n_trees, _batch_task(forest)
    grow = _grow_on_stream if execution.seed is None else _grow_in_parallel
    steps, trace = grow(forest, task, how_many, execution), Trace(forest, execution.trace)
    show = execution.shows_progress and not execution.trace
    try:
        with closing(steps), progress(how_many, show=show) as report:
            for _ in steps:
                stop_if_abandoned()
                report(forest.n_trees - start)
                trace.update()
    except SingleClassBags:
        raise ValueError(checks.single_class_message(forest.rows)) from None
    except BareRoots:
        raise ValueError(checks.BARE_ROOTS_MESSAGE) from None
    trace.update()


def _batch_task(forest: Forest) -> BatchTask:
    rows, schema = forest.rows, forest.schema
    # The settings may come from a file, and growers check nothing.
    checks.check_bag(forest.params.sampsize, forest.params.replace, rows)
    checks.check_clusters(rows, forest.params.replace)
    if forest.n_classes and len(np.unique(rows.targets)) < forest.n_classes:
        raise ValueError("A class of this forest has no training row.")
    offset = forest.options.center if forest.engine == R_STREAM else 0.0
    y, sampling = rows.targets - offset, (rows.strata, rows.weights, rows.inbag, rows.clusters)
    takes_any_form = forest.engine != R_STREAM and forest.task != Task.UNSUPERVISED
    x = rows.x if takes_any_form else as_dense(rows.x)
    data = TrainingArrays(x, schema.n_levels, y, forest.task, forest.n_classes, *sampling)
    if forest.task == Task.SURVIVAL:
        line = timeline(y, forest.params.time_points, forest.engine == RANGER)
        data = data._replace(
            y=y if forest.engine == RANGER else logrank_scores(line), timeline=line
        )
    return BatchTask(data, forest.params, offset, forest.engine == RANGER)


def _new_builder(forest: Forest, task: BatchTask, how_many: int, n_jobs: int) -> ForestBuilder:
    builder = ForestBuilder(forest, forest.n_trees + how_many, task)
    params, (n_columns, n_rows) = task.params, task.data.x.shape
    most_splits = min(n_rows, params.maxnodes, 2 ** min(params.max_depth, 32))
    size = 1.5 * min(n_columns, most_splits) * n_rows * task.n_permutations * n_jobs
    if task.n_permutations > 1:
        require_memory(size, f"nPerm={task.n_permutations}", "Lower nPerm or n_jobs.")
    else:
        remedy = f"Lower {argument_names().n_jobs}, or set {argument_names().maxnodes}."
        require_memory(size, "Permutation importance", remedy)
    return builder


def _add_run(forest: Forest, seed: int, numbers: range) -> None:
    """Note where trees come from, so that `combine` can refuse the same ones twice."""
    params, rows = forest.params, forest.rows
    # Saved forests hold this digest, so its form is fixed. Later settings count only when set.
    maxnodes = None if params.maxnodes == NO_LIMIT else params.maxnodes
    text = f"{forest.engine} {params.mtry}{params.nodesize}{maxnodes}{params.replace}"
    digest = hashlib.sha256(f"{text}{params.sampsize.tolist()}".encode())
    for values in (params.classwt if len(params.classwt) else None, rows.strata, rows.weights):
        digest.update(b"-" if values is None else np.asarray(values, "<f8").tobytes())
    digest.update(b"" if rows.clusters is None else rows.clusters.astype("<i4").tobytes())
    for name, value in params.changed().items():
        if name not in TreeParams._fields[:6]:
            digest.update(name.encode() + np.asarray(value, "<f8").tobytes())
    forest.runs += (Run("", digest.hexdigest()[:16], seed, numbers.start, numbers.stop),)


class _Batches:
    """Cuts tree numbers into batches by how long the last one took. No result depends on it."""

    def __init__(
        self, numbers: range, task: BatchTask, n_jobs: int, singly: bool, n_tables: int = 1
    ) -> None:
        """`n_tables` is how many tables of rows by trees the grower reserves for a batch."""
        self._left, self._n_jobs = numbers, n_jobs
        self._most = 1 if singly else _MAX_ROWS_TIMES_TREES // (task.n_rows * n_tables)
        self._n_each, self._lock = len(numbers) / n_jobs, threading.Lock()
        n_columns = task.params.mtry + task.n_permutations * len(task.data.x) / 10
        guess = _GUESSED_SECONDS * len(task.data.y) * n_columns
        self._tree_seconds = max(guess, _USUAL_SECONDS / 8)  # Other settings can cost far more.

    def remain(self) -> bool:
        return bool(self._left)

    def take(self) -> range:
        """Return the next numbers, if any are left."""
        with self._lock:
            seconds = self._n_each * self._tree_seconds / _BATCHES_PER_THREAD
            seconds = min(max(seconds, _USUAL_SECONDS), _MOST_SECONDS)
            # Batches shrink towards the end, so that the threads finish together.
            share = len(self._left) * self._tree_seconds / (1.5 * self._n_jobs)
            seconds = min(max(share, _LEAST_SECONDS), seconds)
            size = max(1, min(int(seconds / self._tree_seconds), self._most))
            numbers, self._left = self._left[:size], self._left[size:]
        return numbers

    def note(self, numbers: range, started: float) -> None:
        self._tree_seconds = max(time.perf_counter() - started, 1e-6) / len(numbers)


def _grow_in_parallel(
    forest: Forest, task: BatchTask, how_many: int, execution: Execution
) -> Generator[object, None, None]:
    """Grow on threads or on a cluster, and yield after each batch."""
    seed, n_jobs = execution.seed or 0, execution.n_jobs
    first = max((run.stop for run in forest.runs if run.seed == seed), default=0)
    numbers, task.renumbering = range(first, first + how_many), forest.n_trees - first
    if not forest.options.corr_bias:  # Its line is fitted to all the rows after each tree.
        task.n_blocks = min(1 + len(task.data.y) // _ROWS_PER_BLOCK, _MAX_BLOCKS)
    builder = _new_builder(forest, task, how_many, n_jobs)
    _add_run(forest, seed, numbers)
    if execution.client is not None:
        with closing(grow_on_cluster(execution.client, task, seed, numbers)) as results:
            yield from map(builder.submit, results)
    else:
        grower = task.new_grower(seed, n_jobs)
        batches = _Batches(numbers, task, n_jobs, singly=forest.task == Task.UNSUPERVISED)

        def run(_: bool) -> None:
            if some := batches.take():
                started = time.perf_counter()
                builder.submit(task.run(grower, some))
                batches.note(some, started)

        yield from in_order(run, iter(batches.remain, False), n_jobs)
    builder.finish(n_jobs)


def _voters(forest: Forest, task: BatchTask) -> list[Any]:
    """Return the `VotedRows` of a classification on R's stream, whose accumulators are open."""
    from pyrandomforest.engine.growers.r_stream.votes import VotedRows

    found = []
    for result in (forest.get(OutOfBag), forest.get(TestErrors)):
        if result and isinstance(own := result.scores, VoteTotals):
            is_test = isinstance(result, TestErrors)
            totals = own.y, own.cutoff, own.votes, own.times, own.winners, own.losses[0]
            xtest = as_dense(task.xtest) if is_test and task.xtest is not None else np.empty((0, 0))
            found.append(VotedRows(*totals, task.route_inbag and not is_test, xtest))
    return found


def _grow_on_stream(
    forest: Forest, task: BatchTask, how_many: int, execution: Execution
) -> Generator[object, None, None]:
    """Grow, vote and permute in the order in which R draws, and yield after each batch.

    What draws nothing is left to a second thread, beside the growth of the next batch.
    """
    from pyrandomforest.engine.growers.r_stream.grower import StreamGrower

    builder, x = _new_builder(forest, task, how_many, min(execution.n_jobs, 2)), task.data.x
    may_overflow = max(x.max(), -x.min()) > np.finfo(float).max / 2
    places = range(forest.n_trees, forest.n_trees + how_many)
    # Permuted rows go down a tree later, and need the synthetic rows that it grew on.
    singly = forest.task == Task.UNSUPERVISED and task.n_permutations > 0
    batches = _Batches(places, task, 1, singly, max(1, task.n_permutations * len(x)))

    def add(numbers: range, grown: GrownTrees, permuted: Permuted | None) -> None:
        builder.submit(task.measure(task.route(numbers, grown), grown.x, permuted))

    with stream() as source, closing(Background(execution.n_jobs)) as background:
        state = hashlib.sha256(source.state.tobytes() + source.release.encode()).digest()
        _add_run(forest, int.from_bytes(state[:8], "little"), range(how_many))
        grower = StreamGrower(
            task.data, task.params, source, _voters(forest, task), task.n_permutations
        )
        while numbers := batches.take():
            started = time.perf_counter()
            grown = grower.grow(numbers)
            if may_overflow:
                checks.refuse_infinite_thresholds(forest.schema, grown.trees)
            background.run(add, numbers, grown, task.permute(grower, numbers, grown))
            batches.note(numbers, started)
            yield None
        background.wait()
    builder.finish(execution.n_jobs)
