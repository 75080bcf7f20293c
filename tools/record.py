"""Keep R's results as fixtures for tests/: python -m tools.record [GROUP ...]"""

import json
import sys

import numpy as np

from parity.r import in_r
from tests.cases import catalog
from tests.cases.recordings import FOLDER


def record(group):
    answers = in_r([catalog.find(group, name) for name in catalog.names(group, live=False)])
    layouts, numbers = {}, []
    for name, results in answers.items():
        if isinstance(results, str):
            sys.exit(f"R stopped in {name}: {results}")
        layouts[name] = {k: v if isinstance(v, list) else len(v) for k, v in results.items()}
        numbers += [value for value in results.values() if not isinstance(value, list)]
    layout = np.bytes_(json.dumps(layouts))
    np.savez_compressed(FOLDER / f"{group}.npz", layout=layout, numbers=np.concatenate(numbers))


if __name__ == "__main__":
    for group in sys.argv[1:] or catalog.GROUPS:
        record(group)
