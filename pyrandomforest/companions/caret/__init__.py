"""R's caret, as far as a forest needs it: splitting rows, tuning `mtry`, and judging classes."""

from pyrandomforest.companions.caret.confusion import confusionMatrix
from pyrandomforest.companions.caret.control import trainControl
from pyrandomforest.companions.caret.drawing import plot_importance, plot_train
from pyrandomforest.companions.caret.importances import varImp
from pyrandomforest.companions.caret.model import Train
from pyrandomforest.companions.caret.splitting import createDataPartition, createFolds
from pyrandomforest.companions.caret.tuning import train

__all__ = [
    "Train",
    "confusionMatrix",
    "createDataPartition",
    "createFolds",
    "plot_importance",
    "plot_train",
    "train",
    "trainControl",
    "varImp",
]
