"""Fuzz the formula reader: python -m tools.fuzz_formula [SECONDS] [SEED]

A formula must be refused quickly with the package's own error, or else give a schema that
survives JSON and reproduces the training columns, for all rows together and for one alone.
"""

import json
import random
import sys
import time
import traceback
import warnings

import numpy as np
import pandas as pd

from pyrandomforest.data import Schema, encode_training_rows, read_training
from pyrandomforest.data.formula.functions import ALIASES, BY_ROW, LEARNERS, SUMMARIES

ROWS = np.arange(12)
DATA = pd.DataFrame(
    {
        "y": ROWS * 1.5,
        "a": (ROWS * 7 % 12) / 3,
        "b": ROWS % 3 - 1,
        "m": np.where(ROWS % 5 == 0, np.nan, ROWS),
        "f": pd.Categorical(list("uvw") * 4, list("wvuz")),
        "o": pd.Categorical([1, 2, 3] * 4, ordered=True),
        "s": ["u", 'q"\\`', "3"] * 4,
        "ok": ROWS > 4,
        "day": pd.date_range("2020-01-01", periods=12, freq="31h"),
        "big": 2**60 + 4096 * ROWS,
        "my var": ROWS**2,
        2020: -ROWS,
    }
)
SCOPE = {"df": DATA, "k": -2, "z": ROWS / 2, "edges": [0, 2, 9], "word": "u", "np": np, "e": []}
ATOMS = [
    *"y a a a b b m f o s ok day big k z edges word e np nope . . 0 1 2 3 .5 1e308 1e999".split(),  # noqa: SIM905
    *["TRUE", "F", "NA", "Inf", "'u'", '"3"', "''", "'2020-01-05'", "`my var`", "`2020`"],
    *["df$a", "df[,2]", "df[['f']]", "df.b", "df", "df[k]", "c(1,2,3)", "c('u','v')", "0:2"],
]
SIGNS = [*"++++--*/^:<>&|", "**", "==", "!=", ">=", "%in%", "%%", "%/%"]
FUNCTIONS = [*BY_ROW, *SUMMARIES, *list(LEARNERS) * 3, *list(ALIASES)[:3], "poly", "eval", "Q"]
KEYWORDS = "x levels labels breaks right na.rm center scale digits base ordered probs by others"
NOISE = [*"()[]`'\"\\,~$=#%\n\0é²٣ ", "(" * 60, "-" * 60, "a*" * 30, "\ud800"]


def expression(rng, depth):
    if depth <= 0 or rng.random() < 0.25:
        return rng.choice(ATOMS)
    kind = rng.random()
    if kind < 0.35:
        return f"{expression(rng, depth - 1)} {rng.choice(SIGNS)} {expression(rng, depth - 1)}"
    if kind < 0.55:
        return f"{rng.choice(['', '-', '!', 'I', 'I', 'I'])}({expression(rng, depth - 1)})"
    arguments = [expression(rng, depth - 1) for _ in range(rng.choice([0, 1, 1, 1, 1, 2, 2, 3]))]
    if rng.random() < 0.3:
        arguments.append(f"{rng.choice(KEYWORDS.split())} = {expression(rng, 1)}")
    return f"{rng.choice(FUNCTIONS)}({', '.join(arguments)})"


def formula(rng):
    left = rng.choice(["y", "y", "y", "", "f", expression(rng, 2)])
    text = f"{left} ~ {expression(rng, rng.randint(1, 4))}"
    while rng.random() < 0.15:
        place = rng.randrange(len(text) + 1)
        text = text[:place] + rng.choice(NOISE) + text[place + rng.randint(0, 1) :]
    return text


def check(text, **settings):
    """Return whether the formula was accepted."""
    try:
        training = read_training(text, data=DATA, scope=SCOPE, **settings)
    except (ValueError, TypeError) as error:
        if not traceback.extract_tb(error.__traceback__)[-1].line.startswith("raise"):
            raise
        if "site-packages" in traceback.extract_tb(error.__traceback__)[-1].filename:
            raise
        return False
    schema = Schema.from_json(json.loads(json.dumps(training.schema.to_json(), allow_nan=False)))
    assert schema == training.schema
    table = DATA.assign(z=SCOPE["z"])
    np.testing.assert_array_equal(
        encode_training_rows(schema, table, training.positions), training.x
    )
    if settings["na_action"] != "na_roughfix":
        alone = schema.encode(table.iloc[training.positions[-1:]])
        np.testing.assert_array_equal(alone.x, training.x[:, -1:])
    return True


def main(seconds=600, seed=0):
    rng, end = random.Random(seed), time.monotonic() + seconds
    tried, accepted, faults = 0, 0, set()
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", UserWarning)
    while time.monotonic() < end:
        text, start = formula(rng), time.process_time()
        settings = {
            "na_action": rng.choice([None, "na_omit", "na_omit", "na_roughfix"]),
            "subset": rng.choice([None, None, [9, 1, 2, 2, 5, 7]]),
        }
        try:
            accepted += check(text, **settings)
            assert time.process_time() - start < 3, "slow"
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            if (
                fault := (type(error), where.filename, where.lineno, str(error)[-15:])
            ) not in faults:
                faults.add(fault)
                print(f"{text!a} {settings}\n    {where.name}: {error!a:.300}", flush=True)
        tried += 1
    print(f"{tried:,} formulas, {accepted:,} accepted, {len(faults)} kinds of fault")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
