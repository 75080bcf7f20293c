# ruff: noqa: F401
"""The one place where users' data becomes arrays: formulas, factors, missing values, the schema."""

from pyrandomforest.data.columns.factors import by_label, factor, ordered
from pyrandomforest.data.columns.labels import MAX_LEVELS, Label, as_label, match_labels
from pyrandomforest.data.columns.missing import na_exclude, na_fail, na_learn, na_omit, na_roughfix
from pyrandomforest.data.columns.tables import as_frame, as_series
from pyrandomforest.data.design import formula_or_table
from pyrandomforest.data.examples import load_dataset
from pyrandomforest.data.formula.evaluation import caller_scope
from pyrandomforest.data.schema import Encoded, Schema, encode_training_rows, encode_with_response
from pyrandomforest.data.training import read_training
from pyrandomforest.data.training_set import TrainingSet
from pyrandomforest.data.variables import Variable
