"""The models that `train` can tune. To add one, write its `Method` and list it here."""

from pyrandomforest.packages.caret.methods.boosting import GBM
from pyrandomforest.packages.caret.methods.forest import RF
from pyrandomforest.packages.caret.methods.ranger import RANGER

METHODS = {"rf": RF, "gbm": GBM, "ranger": RANGER}
