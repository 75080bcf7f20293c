"""The fit loop: asking a grower for trees, and adding them to a forest."""

import hashlib
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from pyrandomforest.forest import cautions
from pyrandomforest.forest.cluster import harvests_from_cluster
from pyrandomforest.forest.fitted import R_STREAM, Fitted, Run
from pyrandomforest.forest.harvest import Harvest, Job
from pyrandomforest.forest.scores import Votes
from pyrandomforest.forest.settings import make_plan
from pyrandomforest.forest.tally import Tally
from pyrandomforest.forest.trace import trace_header, trace_line
from pyrandomforest.growers.plan import BareRoots, SingleClassBags
from pyrandomforest.memory import require_memory
from pyrandomforest.messages import warn
from pyrandomforest.progress import progress
from pyrandomforest.random import stream
from pyrandomforest.threads import in_order

_BATCH_SECONDS = 0.01
"""Long enough to hide Python's cost per batch, and short enough for Ctrl-C."""


class _Pacer:
    """Cuts tree numbers into batches by how long the last one took. No result depends on it."""

    def __init__(self, numbers: range, n_jobs: int, singly: bool) -> None:
        self.numbers, self.n_jobs, self.singly = numbers, n_jobs, singly
        self.size = 1

    def __iter__(self) -> Iterator[range]:
        left = self.numbers
        while left:
            # Batches shrink towards the end, so that the threads finish together.
            size = max(1, min(self.size, len(left) // (2 * self.n_jobs)))
            yield left[:size]
            left = left[size:]

    def note(self, numbers: range, started: float) -> None:
        if not self.singly:
            seconds = max(time.perf_counter() - started, 1e-6) / len(numbers)
            self.size = min(int(_BATCH_SECONDS / seconds), 8 * len(numbers))


def _job(fitted: Fitted, n_jobs: int) -> Job:
    assert fitted.recipe is not None
    assert fitted.oob is not None
    x, y = fitted.oob.rows.x, fitted.oob.rows.y
    assert x is not None
    assert y is not None
    repeats = 0 if fitted.permutations is None else fitted.recipe.repeats
    if repeats > 1 and fitted.classes and fitted.engine == R_STREAM:
        warn("After set_seed, a classification shuffles once whatever nPerm is, as R does.")
        repeats = 1
    require_memory(1.5 * x.size * repeats * n_jobs, f"nPerm={repeats}", "Lower nPerm or n_jobs.")
    return Job(
        plan=make_plan(fitted.recipe, fitted.schema, x, y - fitted.offset, fitted.mtry),
        xtest=None if fitted.test is None else fitted.test.rows.x,
        keep_inbag=fitted.inbag is not None,
        route_inbag=fitted.test_proximity is not None
        or (fitted.proximity is not None and not fitted.oob_prox),
        repeats=repeats,
        local=fitted.local is not None,
    )


def _settings_digest(fitted: Fitted) -> str:
    assert fitted.recipe is not None
    recipe = fitted.recipe
    digest = hashlib.sha256(f"{fitted.engine} {fitted.mtry}".encode())
    for setting in (recipe.nodesize, recipe.maxnodes, recipe.replace, recipe.sampsize):
        digest.update(str(np.asarray(setting).tolist()).encode())
    for values in (recipe.classwt, recipe.strata, recipe.weights):
        digest.update(b"-" if values is None else np.asarray(values, "<f8").tobytes())
    return digest.hexdigest()[:16]


def _grow_on_stream(tally: Tally, job: Job, how_many: int) -> Generator[None, None, None]:
    """Grow, vote and shuffle in the order in which R draws."""
    from pyrandomforest.growers.r_stream import StreamGrower, draw_winners

    fitted, plan = tally.fitted, job.plan
    may_overflow = max(plan.x.max(), -plan.x.min()) > np.finfo(float).max / 2
    pacer = _Pacer(range(how_many), 1, singly=plan.classes > 0 or job.repeats > 0)
    with stream() as source:
        state = hashlib.sha256(source.state.tobytes() + source.release.encode()).digest()
        seed = int.from_bytes(state[:8], "little")
        fitted.runs += (Run("", _settings_digest(fitted), seed, 0, how_many),)
        grower = StreamGrower(plan, source)
        for numbers in pacer:
            started = time.perf_counter()
            batch = grower.grow(numbers)
            if may_overflow:
                nodes = batch.trees.nodes
                overflowed = nodes["column"][np.isinf(nodes["threshold"])]
                cautions.refuse_infinite_thresholds(fitted, overflowed)
            harvest = job.route(batch)
            tally.add(harvest)
            for scores in (fitted.test, fitted.oob):
                if isinstance(scores, Votes):
                    winners = draw_winners(source, scores.votes, scores.cutoff)
                    scores.declare(winners, fitted.ntree - 1)
            job.shuffle(grower, numbers, batch.x, harvest)
            tally.add_effects(harvest, plan.y)
            pacer.note(numbers, started)
            yield


def _harvests_from_threads(
    job: Job, seed: int, numbers: range, n_jobs: int
) -> Generator[Harvest, None, None]:
    from pyrandomforest.growers.parallel import ParallelGrower

    grower = ParallelGrower(job.plan, seed, n_jobs)
    pacer = _Pacer(numbers, n_jobs, singly=job.plan.unsupervised)

    def run(batch: range) -> Harvest:
        started = time.perf_counter()
        harvest = job.run(grower, batch)
        pacer.note(batch, started)
        return harvest

    return in_order(run, pacer, n_jobs)


def _grow_in_parallel(
    tally: Tally, job: Job, how_many: int, seed: int, client: Any
) -> Generator[None, None, None]:
    fitted = tally.fitted
    first = max((run.stop for run in fitted.runs if run.seed == seed), default=0)
    numbers = range(first, first + how_many)
    fitted.runs += (Run("", _settings_digest(fitted), seed, numbers.start, numbers.stop),)
    if client is None:
        harvests = _harvests_from_threads(job, seed, numbers, tally.n_jobs)
    else:
        harvests = harvests_from_cluster(client, job, seed, numbers)
    with closing(harvests):
        for harvest in harvests:
            tally.add(harvest)
            tally.add_effects(harvest, job.plan.y)
            del harvest  # A large tree should not wait in memory for the next.
            yield


def add_trees(
    fitted: Fitted, how_many: int, seed: int, n_jobs: int, trace: int = 0, client: Any = None
) -> None:
    """Grow more trees on the forest's engine, changing it in place. R's stream ignores `seed`."""
    job = _job(fitted, n_jobs)
    tally = Tally(fitted, how_many, n_jobs)
    if fitted.engine == R_STREAM:
        steps = _grow_on_stream(tally, job, how_many)
    else:
        steps = _grow_in_parallel(tally, job, how_many, seed, client)
    if trace:
        print(trace_header(fitted))
    done = fitted.ntree
    try:
        with closing(steps), progress(how_many, show=not trace) as report:
            for _ in steps:
                report(fitted.ntree - tally.start)
                if trace:
                    for tree in range(done + trace - done % trace, fitted.ntree + 1, trace):
                        print(trace_line(fitted, tree), flush=True)
                done = fitted.ntree
    except SingleClassBags:
        raise ValueError(cautions.single_class_message(fitted)) from None
    except BareRoots:
        raise ValueError(cautions.BARE_ROOTS_MESSAGE) from None
    tally.finish()
