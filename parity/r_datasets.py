"""Reading the data sets of `load_dataset` from R, in the form that the package stores."""

import json
from pathlib import Path

from parity.r import run_r

FOLDER = Path(__file__).parents[1] / "pyrandomforest" / "data" / "datasets"

DATASETS = {
    "iris": (
        "datasets",
        "Edgar Anderson (1935), as published by R. A. Fisher (1936). From R's datasets package.",
    ),
    "airquality": (
        "datasets",
        "New York State Department of Conservation and the National Weather Service (1973), as "
        "in Chambers, Cleveland, Kleiner and Tukey (1983). From R's datasets package.",
    ),
    "Boston": (
        "MASS",
        "Harrison and Rubinfeld (1978); Belsley, Kuh and Welsch (1980). From the R package MASS, "
        "by Venables and Ripley.",
    ),
    "Carseats": (
        "ISLR",
        "Simulated by James, Witten, Hastie and Tibshirani for An Introduction to Statistical "
        "Learning (2013). From the R package ISLR.",
    ),
    "Hitters": (
        "ISLR",
        "StatLib at Carnegie Mellon University, from Sports Illustrated and The 1987 Baseball "
        "Encyclopedia Update. From the R package ISLR, by James, Witten, Hastie and Tibshirani.",
    ),
    "imports85": (
        "randomForest",
        "Jeffrey C. Schlimmer, from the 1985 Ward's Automotive Yearbook and insurance reports; "
        "UCI Machine Learning Repository. From the R package randomForest.",
    ),
    "pbcseq": (
        "survival",
        "Follow-up visits in the Mayo Clinic's trial in primary biliary cirrhosis, as in Murtaugh "
        "and others (1994). From the R package survival, by Terry Therneau.",
    ),
    "veteran": (
        "survival",
        "The Veterans' Administration lung cancer trial, as in Kalbfleisch and Prentice (1980). "
        "From the R package survival, by Terry Therneau.",
    ),
}

# Doubles travel in hexadecimal, which loses nothing.
EXPORT = """
table <- if (package == "survival") getExportedValue(package, name) else
  get(data(list = name, package = package))
describe <- function(x) list(
  values = if (is.double(x)) sprintf("%a", x) else as.integer(x),
  double = is.double(x), levels = as.list(levels(x)), ordered = is.ordered(x))
cat(jsonlite::toJSON(list(rows = rownames(table), columns = lapply(table, describe)),
                     auto_unbox = TRUE, na = "null"))
"""


def stored_column(name, column):
    values = column["values"]
    if column["levels"]:
        codes = [-1 if code is None else code - 1 for code in values]
        return {
            "name": name,
            "levels": column["levels"],
            "ordered": column["ordered"],
            "values": codes,
        }
    if column["double"]:
        values = [None if value == "NA" else float.fromhex(value) for value in values]
    dtype = "float64" if column["double"] or None in values else "int64"
    return {"name": name, "type": dtype, "values": values}


def export(name):
    package, credit = DATASETS[name]
    table = json.loads(run_r(f'name <- "{name}"; package <- "{package}"' + EXPORT))
    rows = table["rows"]
    return {
        "credit": credit,
        "rows": None if rows == [str(row + 1) for row in range(len(rows))] else rows,
        "columns": [stored_column(*item) for item in table["columns"].items()],
    }
