"""The section `predict`: each program's time for many rows, and for one."""

import pandas as pd

from benchmarks.measure import MAX_RUNS, apart, measure
from benchmarks.peers import FORESTS, PROGRAMS
from benchmarks.workloads import WORKLOADS

ROWS, REPEAT_SECONDS = 100_000, 1.5
MANY_ROWS = f"Seconds to predict {ROWS:,} rows with 100 trees"

COMPILED_TREES = 10
"""Compiling a full tree for tl2cgen takes several seconds."""


def _seconds(name, work, newdata, runs=MAX_RUNS):
    program = PROGRAMS[name]()
    if len(newdata) > 1:  # One row is timed as a DataFrame, which is how a service gets it.
        work, newdata = work._replace(x=program.table(work.x)), program.table(newdata)
    program.load(work)
    program.fit(work)
    program.predict(newdata)
    return measure(lambda: program.predict(newdata), runs, REPEAT_SECONDS).seconds


def _many_rows(works, peers, ntree):
    rows = {}
    for workload, work in works.items():
        newdata = work.x.sample(ROWS, replace=True, random_state=1, ignore_index=True)
        work = work._replace(ntree=ntree)
        rows[workload] = {p: apart(_seconds, p, work, newdata) for p in ["parallel", *peers]}
    table = pd.DataFrame(rows).T
    table["fastest peer / parallel"] = table[peers].min(axis=1) / table.parallel
    return table


def predict():
    works = {name: WORKLOADS[name]() for name in ("California", "letters")}
    yield MANY_ROWS, _many_rows(works, [*FORESTS, "ONNX Runtime"], 100)
    yield (
        f"Seconds to predict {ROWS:,} rows with {COMPILED_TREES} trees, few enough to compile",
        _many_rows(works, ["ONNX Runtime", "tl2cgen"], COMPILED_TREES),
    )
    rows = {}
    for name in "Boston", "letters":
        work = WORKLOADS[name]()
        programs = "parallel", "scikit-learn"
        rows[name] = {p: 1000 * apart(_seconds, p, work, work.x[:1], 100) for p in programs}
    table = pd.DataFrame(rows).T
    yield "Milliseconds to predict one row", table.assign(ratio=table.iloc[:, 1] / table.parallel)
