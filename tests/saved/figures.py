"""Everything that a saved model tells its user, as plain values that JSON holds exactly.

To record a format version, check out its commit and run `python -m tests.saved.figures VERSION`.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import pyrandomforest as prf

FOLDER = Path(__file__).parent
TABLE = prf.load_dataset("Carseats").tail(30)
INCOMPLETE = TABLE.mask(np.add.outer(range(30), range(TABLE.shape[1])) % 4 == 0)

_SCORES = ["predicted", "mse", "rsq", "err_rate", "confusion", "votes", "proximity"]
_FOREST = [*_SCORES, "type", "engine", "ntree", "mtry", "classes", "call", "y", "oob_times"]
_FOREST += ["inbag", "importance", "importanceSD", "localImportance", "coefs"]
_RANGER = ["predictions", "prediction_error", "variable_importance", "inbag_counts", "call"]
_TRAIN = ["results", "bestTune", "resample", "pred", "metric", "coefnames", "call"]
_GBM = ["initF", "fit", "train_error", "valid_error", "oobag_improve", "cv_error", "n_trees"]
_OTHERS = {"AutoForest": ["tuning", "prediction_error"], "Rpart": ["cptable", "splits", "where"]}


def _plain(value):
    """Return nested lists and dicts, with the labels of a pandas object and None for missing."""
    if isinstance(value, pd.DataFrame):
        cells = _plain(value.to_numpy(object))
        return {"rows": _plain(value.index), "columns": _plain(value.columns), "cells": cells}
    if isinstance(value, pd.Series):
        return {"rows": _plain(value.index), "cells": _plain(value.to_numpy(object))}
    if isinstance(value, np.ndarray | np.generic | pd.Index):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if pd.isna(value) else value


def _forest(rf, table, has_rows):
    found = {name: rf[name] for name in _FOREST} | {"printed": str(rf)}
    found |= {f"test.{name}": rf.test[name] for name in _SCORES if rf.test is not None}
    found |= {f"tree {k}": prf.getTree(rf, k) for k in range(1, rf.ntree + 1)}
    if rf.type != "unsupervised":
        each = rf.predict(table, predict_all=True, nodes=True)
        found |= {"new": each.predicted, "individual": each.individual, "nodes": each.nodes}
        if has_rows:
            found["out of bag"] = rf.predict()
    if rf.type == "classification":
        found["prob"] = rf.predict(table, type="prob")
    return found


def figures(model, table, has_rows=True):
    if isinstance(model, prf.RandomForest):
        found = _forest(model, table, has_rows)
    elif isinstance(model, prf.Ranger) and model.treetype == "Survival":
        found = {name: model[name] for name in ("chf", "prediction_error", "variable_importance")}
        found |= {"new": model.predict(table).chf, "printed": str(model)}
    elif type(model).__name__ in ("AutoForest", "Rpart", "Workflow"):
        found = {"new": model.predict(table), "importance": prf.importance(model)}
        found |= {name: model[name] for name in _OTHERS.get(type(model).__name__, ())}
    elif isinstance(model, prf.Ranger):
        found = {name: model[name] for name in _RANGER} | {"printed": str(model)}
        found |= {"new": model.predict(table).predictions, "tree": prf.treeInfo(model)}
        if model.inbag_counts is not None:
            found["quantiles"] = model.predict(table, type="quantiles").predictions
    elif hasattr(model, "finalModel"):
        found = {name: model[name] for name in _TRAIN} | {"printed": str(model)}
        found["new"] = model.predict(table)
        if model.levels:
            found["prob"] = model.predict(table, type="prob")
    elif type(model).__name__ in ("PreProcess", "DummyVars"):
        found = {"new": model.predict(table), "printed": str(model)}
    elif hasattr(model, "ximp"):
        found = {"new": model.predict(table), "OOBerror": model.OOBerror, "printed": str(model)}
    elif hasattr(model, "forest_"):
        found = {"new": model.predict(table[model.feature_names_in_]), "oob": model.oob_score_}
        found["importances"] = model.feature_importances_
        if hasattr(model, "classes_"):
            found["prob"] = model.predict_proba(table[model.feature_names_in_])
    elif hasattr(model, "frame"):
        found = {"printed": str(model), "frame": model.frame}
        found["new"] = model.predict(table)
        if has_rows:
            found |= {"where": model.where, "summary": str(prf.summary(model))}
        found["pruned"] = str(prf.prune_misclass(model))
    else:
        found = {name: model[name] for name in _GBM if has_rows or name != "fit"} | {
            "printed": str(model)
        }
        found |= {"new": model.predict(table), "influence": prf.summary(model, plotit=False)}
    return {name: _plain(value) for name, value in found.items()}


def opened(path):
    return pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else prf.load(path)


def figures_of(path):
    """After version 1 the samples take missing values, so their new rows have some."""
    table = TABLE if path.name.startswith("version-1") else INCOMPLETE
    return figures(opened(path), table, has_rows=not path.stem.endswith("-small"))


def saved_files(version):
    return sorted(path for path in FOLDER.glob(f"version-{version}*") if path.suffix != ".json")


if __name__ == "__main__":
    record = {path.name: figures_of(path) for path in saved_files(sys.argv[1])}
    (FOLDER / f"version-{sys.argv[1]}.json").write_text(json.dumps(record) + "\n")
