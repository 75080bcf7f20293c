"""`rpart_control`, and the priors and losses of `parms`."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, named_arguments, number, whole_number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.fields import RList, record
from pyrandomforest._util.messages import listing
from pyrandomforest.data import Label, by_label

MAX_DEPTH = 30


@record
class Control(RList):
    """The checked arguments of `rpart_control`."""

    minsplit: int
    minbucket: int
    cp: float
    maxcompete: int
    maxsurrogate: int
    usesurrogate: int
    xval: Any
    surrogatestyle: int
    maxdepth: int


@named_arguments
def rpart_control(
    minsplit: float | None = None,
    minbucket: float | None = None,
    cp: float = 0.01,
    maxcompete: int = 4,
    maxsurrogate: int = 5,
    usesurrogate: int = 2,
    xval: Any = 10,
    surrogatestyle: int = 0,
    maxdepth: int = MAX_DEPTH,
) -> Control:
    """Say how far `rpart` grows a tree, and how it treats missing values.

    Args:
        minsplit: The fewest rows in a node that is split: 20, or three times a given `minbucket`.
        minbucket: The fewest rows in a leaf: a third of `minsplit`.
        cp: The share of the root's error that a branch must remove for each of its splits.
        maxcompete: How many of the next best splits each node keeps, in the field `splits`.
        maxsurrogate: How many surrogates each node keeps. A surrogate is a split on another
            predictor that imitates the chosen one, for rows that lack its value.
        usesurrogate: With 0, a row that lacks the value stops at the node. With 1 it follows the
            surrogates, and with 2 it follows the majority if it lacks all their values too.
        xval: The number of folds that cross-validate the `cptable`, 0 for none, or each row's fold.
        surrogatestyle: With 0 a surrogate's missing values count against it, and with 1 not.
        maxdepth: The most splits on the way to a leaf, up to 30.

    >>> rpart_control(minbucket=10).minsplit
    30
    """
    if minsplit is None:
        minsplit = 20 if minbucket is None else 3 * number("minbucket", minbucket, 0)
    minsplit = number("minsplit", minsplit, 0, 2**31)
    minbucket = round(minsplit / 3) if minbucket is None else minbucket
    return Control(
        minsplit=int(minsplit),
        minbucket=int(number("minbucket", minbucket, 0, 2**31)),
        cp=number("cp", cp),
        maxcompete=whole_number("maxcompete", maxcompete, 0),
        maxsurrogate=whole_number("maxsurrogate", maxsurrogate, 0),
        usesurrogate=whole_number("usesurrogate", usesurrogate, 0, 2),
        xval=np.array(xval) if np.ndim(xval) else whole_number("xval", xval, 0),
        surrogatestyle=whole_number("surrogatestyle", surrogatestyle, 0, 1),
        maxdepth=whole_number("maxdepth", maxdepth, 1, MAX_DEPTH),
    )


def read_control(control: Any, settings: Mapping[str, Any]) -> Control:
    """Join `control` with the same settings given by themselves."""
    if not isinstance(control, Control | Mapping | None):
        raise TypeError(
            f"control must come from rpart_control(), or be a dict, not {control!r:.60}."
        )
    if control is None:
        return rpart_control(**settings)
    if settings:
        raise TypeError(
            f"Give {listing(settings)} inside control. R ignores a setting that is given beside it."
        )
    # As in R, a plain list changes only what it names, so its minsplit does not set minbucket.
    given = asdict(control) if isinstance(control, Control) else control
    return rpart_control(**{**asdict(rpart_control()), **given})


class Costs(NamedTuple):
    """What mistakes cost in a classification. In a regression the arrays are empty."""

    prior: Floats
    loss: Floats
    """The loss when the row's class is true and the column's is predicted."""
    row_factor: Floats
    """Each class's prior over its share of the training weight."""
    by_information: bool = False

    def risks(self, counts: Floats) -> Floats:
        """Return the risk of predicting each class, for a node with these weights by class."""
        return (counts[:, None] * self.loss * self.row_factor[:, None]).sum(axis=0)

    def losses(self, true: Floats, predicted: Floats) -> Floats:
        rows = true.astype(np.intp)
        return self.row_factor[rows] * self.loss[rows, predicted.astype(np.intp)]

    def altered_factors(self, shares: Floats) -> Floats:
        """Return each class's weight in the search for splits, given its share of the weight."""
        parts = self.loss * self.prior[:, None]
        return parts.cumsum(axis=1)[:, -1] / (parts.cumsum()[-1] * np.where(shares > 0, shares, 1))


def costs_of(prior: Floats, loss: Floats, by_information: bool, counts: Floats) -> Costs:
    """Return the costs for a root with these weights by class."""
    shares = counts / (counts.sum() or 1)
    return Costs(prior, loss, prior / np.where(shares > 0, shares, 1), by_information)


def _read_loss(table: Any, classes: tuple[Label, ...]) -> Floats:
    """Read a matrix, by its labels if it has any. One that is ragged comes back empty."""
    if isinstance(table, pd.DataFrame) and not isinstance(table.index, pd.RangeIndex):
        rows = {
            label: by_label("loss", dict(row), classes, "classes")
            for label, row in table.iterrows()
        }
        order = by_label("loss", dict(zip(rows, range(len(rows)), strict=True)), classes, "classes")
        return np.array(list(rows.values()))[order.astype(np.intp)]
    cells = np.array(table, object)
    return np.array(cells, np.float64, order="C") if cells.ndim == 2 else np.empty(0)


def read_costs(parms: Any, classes: tuple[Label, ...], counts: Floats) -> Costs:
    if not isinstance(parms, Mapping | None) or {*(parms or ())} - {"prior", "loss", "split"}:
        raise TypeError('parms must be a dict with any of the keys "prior", "loss" and "split".')
    if parms and not classes:
        raise ValueError('parms is for method="class", but this tree is a regression.')
    given = {key: each for key, each in (parms or {}).items() if each is not None}
    size = len(classes)
    prior, loss = counts / (counts.sum() or 1), 1 - np.eye(size)
    if "prior" in given:
        prior = by_label("prior", given["prior"], classes, "classes")
        if not ((prior >= 0).all() and abs(prior.sum() - 1) < 1e-8):
            raise ValueError(f"prior must be shares that sum to 1, not {listing(prior)}.")
    if "loss" in given:
        loss = _read_loss(given["loss"], classes)
        is_valid = loss.shape == (size, size) and np.isfinite(loss).all() and (loss >= 0).all()
        if not is_valid or loss.diagonal().any() or not loss.any(axis=1).all():
            raise ValueError(
                f"loss must have {size} rows for the true classes, and as many columns for the "
                "predicted ones, with 0 on its diagonal and a positive loss in each row."
            )
    rule = choice("split", given.get("split", "gini"), ["gini", "information"])
    return costs_of(prior, loss, rule == "information", counts)
