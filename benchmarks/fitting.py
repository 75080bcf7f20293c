"""The section `fit`: each program's time, error and memory on each workload."""

import faulthandler
import math
import os
import sys
from concurrent.futures.process import BrokenProcessPool

import numpy as np
import pandas as pd

from benchmarks import tables
from benchmarks.measure import apart, measure
from benchmarks.peers import BOOSTERS, FORESTS, OURS, PROGRAMS
from benchmarks.workloads import WORKLOADS, Workload

PEERS = [*FORESTS, *BOOSTERS]

PATIENCE = 4
"""A peer grows the whole forest if that promises to take no more seconds than this."""

R_PATIENCE = 5
"""R gets this many times as long, since its time decides a ratio."""

REPEAT_SECONDS = 4
"""A fit that decides a ratio is repeated until so many seconds have gone."""


def _ready(name, work):
    """Return a program that has loaded and compiled its code, and the workload in its form."""
    program = PROGRAMS[name]()
    small = work.head(600, program.fewest_trees)
    small = small._replace(x=program.table(small.x))
    program.load(small)
    program.fit(small)
    return program, work._replace(x=program.table(work.x))


def _time(program, work, enough):
    def fit():
        program.model = None
        return program.fit(work)

    program.load(work)
    seconds, megabytes, error = measure(fit, enough=enough, pid=program.pid)
    return {"seconds": seconds, "trees": work.ntree, "megabytes": megabytes, "error": error}


def _time_whole(name, work):
    return _time(*_ready(name, work), REPEAT_SECONDS)


def _extend(times, ntree):
    """Return the time of `ntree` trees, on the line through the times of the two largest forests.

    `times` holds pairs of trees and seconds. Fixed costs, such as sorting, thus count only once.
    """
    (fewer, before), (trees, seconds) = [(0, 0), *times][-2:]
    each = np.clip((seconds - before) / (trees - fewer), 0, seconds / trees)
    return seconds + each * (ntree - trees)


def _time_briefly(name, work, patience):
    """Time ever larger forests, up to the whole one or one that is large enough to scale from."""
    program, work = _ready(name, work)
    limit, step = math.ceil(4 * patience), program.fewest_trees
    trees, times = step, []
    while True:
        # This ends the process even within a library's call. ydf would catch a signal.
        faulthandler.dump_traceback_later(limit, exit=True, file=os.open(os.devnull, os.O_WRONLY))
        reading = _time(program, work._replace(ntree=trees), 1 if trees == work.ntree else 1e-9)
        faulthandler.cancel_dump_traceback_later()
        if trees == work.ntree:
            return reading
        seconds = reading["seconds"]
        times.append((trees, seconds))
        whole = _extend(times, work.ntree)
        if seconds > limit / 3 or (len(times) > 1 and seconds > patience / 4 and whole > patience):
            # One time alone cannot tell a fixed cost from that of the trees.
            return {"seconds": whole, "trees": trees} if len(times) > 1 else {}
        if whole <= patience and (len(times) == 1 or trees >= work.ntree / 8):
            trees = work.ntree
        else:
            trees = min(work.ntree, trees * int(np.clip(patience / 2 / seconds, 2, 8)))


def _held_out_error(name, work):
    """Fit four fifths of the rows, and return the error on the rest."""
    held = np.random.default_rng(1).random(len(work.y)) < 0.2
    program = PROGRAMS[name]()
    program.fit(Workload(program.table(work.x[~held]), work.y[~held], work.ntree))
    predicted = program.predict(program.table(work.x[held]))
    predicted = Workload(None, pd.Series(predicted), 0).numeric_y
    actual = work.numeric_y[held]
    return np.mean(predicted != actual if work.classifies else (predicted - actual) ** 2)


def _read(work, patience):
    """Return a row of readings for each program."""
    first = [*OURS, "oneDAL"]
    rows = {name: apart(_time_whole, name, work) for name in first}
    for name in PEERS:
        if name not in first:
            try:
                seconds = patience * (R_PATIENCE if name == "R" else 1)
                rows[name] = apart(_time_briefly, name, work, seconds)
            except BrokenProcessPool:
                print(f"{name} ran out of time, or crashed", file=sys.stderr)
                rows[name] = {}

    def compare(name):
        """Judge the error of a whole forest. That of a small table is noisier."""
        if name in BOOSTERS:
            ratio = apart(_held_out_error, name, work) / apart(_held_out_error, "parallel", work)
        else:
            ratio = rows[name]["error"] / rows["parallel"]["error"]
        rows[name].update(ratio=ratio, unlike=int(ratio > (1.1 if len(work.y) > 1000 else 1.25)))

    for name in PEERS:
        if rows[name].get("trees") == work.ntree:
            compare(name)
    # The fastest peer's time is never a scaled one, and it is repeated as ours is.
    while rivals := [name for name in PEERS if rows[name] and not rows[name].get("unlike")]:
        fastest = min(rivals, key=lambda name: rows[name]["seconds"])
        if fastest in first:
            break
        rows[fastest] = apart(_time_whole, fastest, work)
        compare(fastest)
        first.append(fastest)
    return pd.DataFrame(rows).T.loc[[*OURS, *PEERS]]


def readings(folder, part):
    """Return one part of the readings in a folder, as workloads by programs."""
    saved = [name for name in WORKLOADS if tables.path(folder, f"fit {name}").exists()]
    return pd.DataFrame({name: tables.load(folder, f"fit {name}")[part] for name in saved}).T


def like_seconds(folder):
    """Return the times, less those of peers whose error is not like ours."""
    return readings(folder, "seconds").mask(readings(folder, "unlike") == 1)


def fit(folder, workloads=WORKLOADS, patience=PATIENCE):
    """Measure some workloads, saving each at once. The tables show all that the folder holds."""
    for name in workloads:
        tables.save(folder, f"fit {name}", _read(WORKLOADS[name](), patience))
        print(f"measured {name}", file=sys.stderr)
    yield "Seconds to fit, scaled up where fewer trees were timed", readings(folder, "seconds")
    yield "Trees timed", readings(folder, "trees").astype("Int64")
    seconds = like_seconds(folder)
    ratios = pd.DataFrame(
        {
            "fastest peer / parallel": seconds[PEERS].min(axis=1) / seconds.parallel,
            "R / set_seed": readings(folder, "seconds").R / seconds.set_seed,
        }
    )
    ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
    yield "Ratios of those times, among peers with a like error", ratios
    yield "Out-of-bag error", readings(folder, "error").drop(columns=list(BOOSTERS))
    yield "A peer's error over ours", readings(folder, "ratio")[PEERS]
    yield "Peak memory added, MB", readings(folder, "megabytes")
