"""Code compiled for a CPU with narrow vectors and no fused multiply-add gives the same bits."""

import hashlib
import os
import subprocess
import sys

import numpy as np
import pandas as pd

import pyrandomforest as prf
from tests.pages import ROOT


def digests():
    """Fit with four and eight lanes, both criteria, every kind of column, and `exp` and `log`."""
    rng = np.random.default_rng(1)
    x = pd.DataFrame(rng.normal(size=(3000, 12))).add_prefix("x")
    x["sparse"] = x.x0 * (x.x1 > 1.7)
    x["small"], x["large"] = pd.qcut(x.x2, 4).astype(str), pd.qcut(x.x3, 20).astype(str)
    y = x.x0 * x.x2 + x.x3
    results = []
    for response, mtry in (y, 8), (pd.qcut(y, 3), 8), (pd.qcut(y, 2), 3):
        rf = prf.randomForest(x, response, ntree=30, mtry=mtry, importance=True, random_state=1)
        results += [rf.importance, rf.predict(x), prf.getTree(rf, 30)]
    prf.set_seed(1)
    boosted = prf.gbm("y ~ exp(x0) + log(abs(x2)) + x3", "bernoulli", x.assign(y=1 * (y > 0)))
    results.append(boosted.predict(x, type="response"))
    return [hashlib.sha256(pd.DataFrame(each).to_csv().encode()).hexdigest() for each in results]


def test_the_plainest_cpu_gives_the_same_results():
    code = "from tests.slow.test_processors import digests; print(*digests())"
    plain = os.environ | {"NUMBA_CPU_NAME": "generic"}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=plain)
    assert printed.decode().split() == digests()
