"""Damage saved models at random, and check that each is refused or safe to use.

    python -m tools.fuzz_load [seconds] [seed]

Run it with NUMBA_BOUNDSCHECK=1 and a NUMBA_CACHE_DIR of its own, so that a stray index raises.
"""

import contextlib
import copy
import json
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

from pyrandomforest import (
    combine,
    cv_tree,
    gbm,
    gbm_perf,
    getTree,
    grow,
    importance,
    load,
    plot,
    predict,
    prune_tree,
    save,
    set_seed,
    tree,
    treesize,
    varUsed,
)
from pyrandomforest.storage.state import InvalidState
from tests.forests import KINDS, forest_of, table_for

NUMBERS = [0, 1, -1, 2, 3, 64, 1025, 2**31 - 1, -(2**31), 2**62, 0.5, 1e308, np.nan, np.inf]
VALUES = [*NUMBERS, 10**30, None, True, False, "", "a", "factor", "log(a)", [], [[]], {}, [1, 1]]


def damage_array(array, rng):
    match rng.randrange(6):
        case 0:
            return array[: rng.randrange(len(array) + 1)]
        case 1:
            return array.astype(rng.choice(["f4", "f8", "i4", "i8", ">i4", ">f8", "u1", "?"]))
        case 2:
            return rng.choice([array.T, array.ravel(), np.asfortranarray(array), array[::-1]])
    array = array.copy()
    if array.size:
        place = rng.choice([0, -1, rng.randrange(array.size), slice(None)])
        array.flat[place] = np.array(rng.choice(NUMBERS)).astype(array.dtype)
    return array


def damage_json(value, rng):
    if not isinstance(value, dict | list) or not value:
        return rng.choice(VALUES)
    key = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
    if (luck := rng.random()) < 0.15:
        del value[key]
    else:
        value[key] = rng.choice(VALUES) if luck < 0.3 else damage_json(value[key], rng)
    return value


def damage(good, path, rng):
    if rng.random() < 0.15:
        content = bytearray(good.read_bytes())
        for _ in range(rng.randint(1, 4)):
            content[-1 - rng.randrange(rng.choice([3000, len(content)]))] = rng.randrange(256)
        path.write_bytes(content)
        return
    with np.load(good) as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop("header").tobytes())
    for _ in range(rng.randint(1, 2)):
        name, luck = rng.choice(list(arrays)), rng.random()
        if luck < 0.1:
            del arrays[name]
        elif luck < 0.55:
            arrays[name] = damage_array(arrays[name], rng)
        else:
            damage_json(header if luck < 0.85 else header.get("schema"), rng)
    text = json.dumps({**header, "arrays": sorted(arrays)}).encode()
    np.savez(path, header=np.frombuffer(text, np.uint8), **arrays)


def forest_actions(rf, other, table):
    return (
        lambda: (rf._repr_html_(), repr(rf.test)),
        lambda: predict(rf, table, predict_all=True, nodes=True, proximity=True),
        lambda: (importance(rf), treesize(rf), varUsed(rf), getTree(rf, 1, labelVar=True)),
        lambda: combine(rf, other),
        lambda: combine(other, rf),
        lambda: grow(rf, 1, table, None if rf.test is None else table.iloc[::4]),
    )


def use(model, other, table):
    """Do everything with a model. A ValueError is a fair answer; nothing else is."""
    own = {
        "forest": forest_actions(model, other, table),
        "tree": [lambda: prune_tree(model, best=2), lambda: cv_tree(model, K=2, data=table)],
        "gbm": [lambda: plot(model, 0, return_grid=True), lambda: gbm_perf(model, plot_it=False)],
    }
    for action in (
        lambda: [model[name] for name in dir(model) if not name.startswith("_")],
        lambda: (str(model), copy.deepcopy(model)._state()),
        lambda: predict(model),
        lambda: predict(model, table),
        *own[model._kind],
    ):
        with contextlib.suppress(ValueError), contextlib.redirect_stdout(None):
            action()


def models():
    """Yield each kind of model, with one to combine it with and its training table."""
    for kind in KINDS:
        for states in ((1, 2), (None, None)):
            set_seed(1)
            yield *(forest_of(kind, 3, random_state=state) for state in states), table_for(kind)
    for kind in "regression", "no trees":
        table = table_for(kind)
        yield tree("y ~ .", table), None, table
        yield gbm("y ~ .", data=table, n_trees=5, n_minobsinnode=3, cv_folds=2), None, table


def opened(path):
    """Return the model, or None if one of the reader's own checks refused the file."""
    try:
        return load(path)
    except ValueError as fault:
        if not isinstance(fault.__cause__, InvalidState):
            raise
        return None


def time_out(*_):
    raise TimeoutError


def main(seconds=600, seed=0):
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_AS, (8 << 30, -1))
    signal.signal(signal.SIGALRM, time_out)
    folder, rng, counts = Path(tempfile.mkdtemp()), random.Random(seed), Counter()
    samples = []
    for model, other, table in models():
        save(model, good := folder / f"good-{len(samples)}.npz")
        samples.append((good, other, table))
        use(load(good), other, table)
    stop, path = time.monotonic() + seconds, folder / "damaged.npz"
    while time.monotonic() < stop:
        good, other, table = rng.choice(samples)
        damage(good, path, rng)
        signal.alarm(60)
        try:
            rf = opened(path)
            counts["refused" if rf is None else "opened"] += 1
            if rf is not None:
                use(rf, other, table)
        except Exception as fault:
            where = traceback.extract_tb(fault.__traceback__)[-1]
            counts[finding := f"{type(fault).__name__} at {where.filename}:{where.lineno}"] += 1
            if counts[finding] == 1:
                print(path.rename(folder / f"finding-{len(counts)}.npz"))
                traceback.print_exc(limit=-4)
    signal.alarm(0)
    print(dict(counts))
    return bool(counts.keys() - {"refused", "opened"})


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
