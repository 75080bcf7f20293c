"""Keep R's results as fixtures for tests/: python -m parity.record [GROUP ...]"""

import json
import sys
from functools import cache
from pathlib import Path

import numpy as np

from parity import cases
from parity.r import in_r, unpack

FOLDER = Path(__file__).parents[1] / "tests" / "recorded"


def record(group):
    answers = in_r([cases.find(group, name) for name in cases.names(group, live=False)])
    layouts, numbers = {}, []
    for name, results in answers.items():
        if isinstance(results, str):
            sys.exit(f"R stopped in {name}: {results}")
        layouts[name] = {k: v if isinstance(v, list) else len(v) for k, v in results.items()}
        numbers += [value for value in results.values() if not isinstance(value, list)]
    layout = np.bytes_(json.dumps(layouts))
    np.savez_compressed(FOLDER / f"{group}.npz", layout=layout, numbers=np.concatenate(numbers))


@cache
def recorded(group):
    with np.load(FOLDER / f"{group}.npz") as file:
        return unpack(json.loads(file["layout"].item()), file["numbers"])


if __name__ == "__main__":
    for group in sys.argv[1:] or cases.GROUPS:
        record(group)
