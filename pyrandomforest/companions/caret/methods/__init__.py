"""The models that `train` can tune. To add one, write its `Method` and list it here."""

from pyrandomforest.companions.caret.methods.boosting import GBM
from pyrandomforest.companions.caret.methods.forest import RF
from pyrandomforest.companions.caret.methods.ranger import RANGER

METHODS = {"rf": RF, "gbm": GBM, "ranger": RANGER}
