"""Random tables for cases: ties, factors of many sizes, and a response that depends on them."""

import numpy as np
import pandas as pd


def labelled(codes, count, prefix="L", ordered=False):
    levels = [f"{prefix}{code:02}" for code in range(count)]
    return pd.Categorical.from_codes(codes, levels, ordered=ordered)


def equal_bins(values, count):
    """Cut at the quantiles. The bins of `pd.qcut` differ between pandas releases."""
    return np.argsort(np.argsort(values, kind="stable")) * count // len(values)


def _column(rng, rows):
    kind = rng.choice(
        ["real", "rounded", "few", "ordered", "factor"], p=[0.3, 0.2, 0.15, 0.1, 0.25]
    )
    if kind == "real":
        return (rng.rand(rows) - rng.rand()) * rng.choice([0.001, 1, 1000])
    if kind == "rounded":
        return rng.randint(-20, 20, rows) / 10
    if kind == "few":
        return rng.randint(0, rng.randint(2, 5), rows) + rng.randint(-1, 2)
    count = rng.choice([2, 3, 5, 10, 11, 32, 53, rng.randint(2, 54)])
    return labelled(rng.randint(0, count, rows), count, ordered=kind == "ordered")


def random_table(rng, rows, classes):
    """Return predictors and a response, numeric if `classes` is 0. Early rows hold each class."""
    x = pd.DataFrame({f"v{place}": _column(rng, rows) for place in range(rng.randint(1, 8))})
    x.insert(rng.randint(x.shape[1] + 1), "spread", rng.rand(rows))
    signal = rng.rand(rows) * rng.choice([0.1, 2])
    for _, column in x.items():
        ranks = pd.factorize(column, sort=True)[0]
        signal = signal + rng.rand() * ranks / (ranks.max() + 1)
    if not classes:
        return x, pd.Series(rng.choice([1, 100]) * signal.round(rng.choice([0, 1, 15])))
    share = (np.argsort(np.argsort(signal, kind="stable")) / rows) ** rng.choice([1, 2])
    codes = (share * classes).astype(int)
    codes[: 2 * classes] = np.arange(2 * classes) % classes
    return x, pd.Series(labelled(codes, classes, "C"))
