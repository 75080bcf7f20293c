"""The data sets that R's examples and textbooks use."""

import json
from importlib import resources

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice

DATASETS = ("airquality", "Boston", "Carseats", "Hitters", "imports85", "iris", "pbcseq", "veteran")


def load_dataset(name: str) -> pd.DataFrame:
    """Return airquality, Boston, Carseats, Hitters, imports85, iris, pbcseq or veteran from R.

    Factors are categoricals with R's levels. Rows count from 0, unless R names them.
    `attrs["credit"]` says where the data comes from.

    >>> load_dataset("iris").shape
    (150, 5)
    """
    file = resources.files(__package__) / "datasets" / f"{choice('name', name, DATASETS)}.json"
    stored = json.loads(file.read_text(encoding="utf-8"))
    columns = {}
    for column in stored["columns"]:
        values = column["values"]
        if "levels" in column:
            values = pd.Categorical.from_codes(values, column["levels"], column["ordered"])
        else:
            values = np.array(values, column["type"])
        columns[column["name"]] = values
    frame = pd.DataFrame(columns, index=stored["rows"])
    frame.attrs["credit"] = stored["credit"]
    return frame
