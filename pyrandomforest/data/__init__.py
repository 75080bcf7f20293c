"""The one place where users' data becomes arrays: formulas, factors, missing values, the schema."""

from pyrandomforest.data.examples import load_dataset
from pyrandomforest.data.factors import by_label, factor, ordered
from pyrandomforest.data.formula.sources import caller_scope
from pyrandomforest.data.labels import MOST_LEVELS, Label, as_label, match_labels
from pyrandomforest.data.missing import na_exclude, na_fail, na_omit, na_roughfix
from pyrandomforest.data.rereading import recover, reread
from pyrandomforest.data.schema import Encoded, Schema
from pyrandomforest.data.tables import as_frame, as_series
from pyrandomforest.data.training import Training, read_training
from pyrandomforest.data.variables import Variable

__all__ = [
    "MOST_LEVELS",
    "Encoded",
    "Label",
    "Schema",
    "Training",
    "Variable",
    "as_frame",
    "as_label",
    "as_series",
    "by_label",
    "caller_scope",
    "factor",
    "load_dataset",
    "match_labels",
    "na_exclude",
    "na_fail",
    "na_omit",
    "na_roughfix",
    "ordered",
    "read_training",
    "recover",
    "reread",
]
