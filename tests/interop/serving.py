"""Calling an ONNX file as a server would, and rows that test every threshold of a model."""

import numpy as np
import pandas as pd


def feeds(session, table):
    """Return a table's columns as the session's inputs."""
    found = {}
    for each in session.get_inputs():
        column = table[each.name]
        if each.type == "tensor(string)":
            found[each.name] = np.array([["" if pd.isna(v) else str(v)] for v in column], object)
        else:
            found[each.name] = column.to_numpy(np.float64)
        found[each.name] = found[each.name].reshape(-1, 1)
    return found


def on_thresholds(table, schema, trees, seed, n_rows=300):
    """Draw rows whose numbers are thresholds or the doubles beside them. Some cells are missing."""
    rng, columns = np.random.default_rng(seed), {}
    for name in schema.inputs:
        column = table[name].sample(n_rows, replace=True, random_state=rng).reset_index(drop=True)
        if name in schema.names and not schema.predictors[schema.names.index(name)].levels:
            cuts = trees.nodes["threshold"][trees.nodes["column"] == schema.names.index(name)]
            cuts = rng.choice(np.append(cuts[np.isfinite(cuts)], 0.0), n_rows)
            column = pd.Series(np.nextafter(cuts, cuts + rng.integers(-1, 2, n_rows)))
        elif column.dtype == "category":
            column = column.astype(object)
        columns[name] = column.mask(rng.random(n_rows) < 0.04)
    return pd.DataFrame(columns)
