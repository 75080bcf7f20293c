"""`boot` and `boot_ci`, with their printouts."""

import numpy as np
import pandas as pd

from pyrandomforest import boot, boot_ci, load_dataset, runif
from pyrandomforest.rbase.arithmetic import r_mean, r_sum
from tests.cases.case import Case
from tests.cases.tables import labelled

LIVE, RECORDED = 150, 15

# The third statistic draws, and is missing in some replicates.
_R = """library(boot)
statistic <- function(d, i, power) {
  u <- if (draws) runif(1) else 0
  c(mean(d$x[i]), sum(d$x[i] * d$w[i]) * power, if (i[1] == 2) NA else max(d$x[i]) + u + i[2])
}
b <- if (stratified) boot(d, statistic, R, strata = d$g, power = 2) else
  boot(d, statistic, R, power = 2)
ci <- boot.ci(b, conf, types, index)
list(t0 = b$t0, t = b$t, R = ci$R, normal = ci$normal, basic = ci$basic, percent = ci$percent,
     title = capture.output(b)[2], printout = tail(capture.output(b), 5),
     intervals = local({
       lines <- trimws(capture.output(ci), "right")
       lines[grep("^Intervals", lines):length(lines)]
     }))"""


def _python(d, R, stratified, draws, conf, types, index):
    def statistic(d, i, power):
        x, w, u = d.x.to_numpy()[i], d.w.to_numpy()[i], runif(1)[0] if draws else 0
        return r_mean(x), r_sum(x * w) * power, np.nan if i[0] == 1 else x.max() + u + (i[1] + 1)

    b = boot(d, statistic, R, strata=d.g if stratified else None, power=2)
    ci = boot_ci(b, conf, types, index)
    lines = [line.rstrip() for line in repr(ci).split("\n")]
    return {name: ci[name] for name in ("R", "normal", "basic", "percent")} | {
        "t0": b.t0,
        "t": b.t,
        "title": repr(b).split("\n")[1],
        "printout": repr(b).split("\n")[-5:],
        "intervals": lines[lines.index("Intervals :") :],
    }


def _case(name, x, g, seed=1, sample_kind="Rejection", **given):
    inputs = {"R": 100, "stratified": False, "draws": False, "conf": [0.95], "index": 1}
    inputs |= {"types": ["norm", "basic", "perc"]}
    table = pd.DataFrame({"x": x, "w": np.arange(len(x)) / 7, "g": g})
    return Case(name, _R, _python, {"d": table} | inputs | given, seed, sample_kind)


_BOSTON = load_dataset("Boston")
FIXED = [
    _case("Boston", _BOSTON.medv, _BOSTON.rad),
    _case("Boston-Rounding", _BOSTON.medv, _BOSTON.rad, sample_kind="Rounding", index=2),
    _case("numbers-as-strata", _BOSTON.medv, _BOSTON.rad, stratified=True, conf=[0.9, 0.99]),
    _case("lone-row", np.arange(9.0), [1, 1, 1, 2, 3, 3, 3, 3, 1], stratified=True),
    _case("one-stratum", np.arange(9.0), [1] * 9, stratified=True),
    *(_case(f"R-{R}", np.arange(12) / 3, [1] * 12, R=R) for R in (10, 39, 40, 399, 400)),
]


def draw(rng):
    rows, strata = rng.randint(12, 60), rng.randint(2, 6)
    types = [each for each in ("norm", "basic", "perc") if rng.rand() < 0.7] or ["perc"]
    return _case(
        "",
        (rng.rand(rows) - rng.rand()) * 10.0 ** rng.randint(-1, 5),
        labelled(rng.randint(0, strata, rows), strata),
        int(rng.randint(2**31 - 1)),
        str(rng.choice(["Rejection", "Rounding"])),
        R=int(rng.choice([19, 50, 99, rng.randint(20, 200)])),
        stratified=bool(rng.rand() < 0.4),
        draws=bool(rng.rand() < 0.3),
        conf=rng.choice([0.5, 0.8, 0.9, 0.95, 0.975, 0.99], rng.randint(1, 3), False).tolist(),
        types=types,
        index=int(rng.randint(1, 4)),
    )
