"""Running real R."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from tests.cases.recordings import unpack

RSCRIPT = os.environ.get("RSCRIPT", "Rscript")
SHARED = Path(__file__).resolve().parents[2] / "shared"


def r_script(name):
    """Return the code of a file in scripts/."""
    return (Path(__file__).with_name("scripts") / name).read_text(encoding="utf-8")


def run_r(script, folder=None, timeout=1200):
    """Run R code in a folder, and return what it printed."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "script.R")
        path.write_text(script, encoding="utf-8")
        done = subprocess.run(
            [RSCRIPT, path],
            cwd=folder or scratch,
            capture_output=True,
            timeout=timeout,  # R never returns from some calls.
            encoding="utf-8",
            env={**os.environ, "LC_ALL": "C.UTF-8"},
        )
    if done.returncode:
        raise RuntimeError(f"R failed:\n{done.stderr[-3000:]}")
    return done.stdout


def _for_r(value):
    """Describe a value for harness.R. Doubles travel in hexadecimal, which loses nothing."""
    if isinstance(value, pd.DataFrame):
        columns = [_for_r(column) for _, column in value.items()]
        return {"kind": "frame", "names": list(map(str, value.columns)), "values": columns}
    if np.ndim(value) == 2:
        columns = _for_r(np.ravel(value, order="F"))
        return {"kind": "matrix", "rows": len(value), "values": columns}
    column = pd.Series(value)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return {
            "kind": "ordered" if column.cat.ordered else "factor",
            "levels": list(map(str, column.cat.categories)),
            "values": (column.cat.codes.astype(int) + 1).tolist(),
        }
    kind = {"b": "logical", "i": "integer", "f": "double"}.get(column.dtype.kind, "character")
    if kind == "double":
        return {"kind": kind, "values": " ".join(map(float.hex, column)).replace("nan", "NA")}
    return {"kind": kind, "values": [None if pd.isna(item) else str(item) for item in column]}


def in_r(cases):
    """Return each case's results by name, or R's message if it stopped."""
    jobs = [
        {
            "code": case.r,
            "seed": int(case.seed),
            "sample_kind": case.sample_kind,
            "inputs": {name: _for_r(value) for name, value in case.inputs.items()},
        }
        for case in cases
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "jobs").write_text("".join(json.dumps(job) + "\n" for job in jobs))
        run_r(r_script("harness.R"), folder)
        lines = Path(folder, "layout").read_text(encoding="utf-8").splitlines()
        numbers = np.fromfile(Path(folder, "numbers"))
    return unpack(dict(zip([c.name for c in cases], map(json.loads, lines), strict=True)), numbers)
