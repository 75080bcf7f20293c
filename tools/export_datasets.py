"""Write the data sets of `load_dataset` from R: python -m tools.export_datasets"""

import json

from parity.r_datasets import DATASETS, FOLDER, export

if __name__ == "__main__":
    for name in DATASETS:
        stored = export(name)
        (FOLDER / f"{name}.json").write_text(json.dumps(stored, separators=(",", ":")) + "\n")
