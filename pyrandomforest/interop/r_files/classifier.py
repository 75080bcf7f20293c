"""A ranger forest that was a classifier of caret or tidymodels in R."""

from typing import Any

import numpy as np

from pyrandomforest._util.arguments import choice
from pyrandomforest.forest.ranger import Ranger
from pyrandomforest.forest.ranger.prediction import labelled

_CLASSES = ("response", "class", "raw")


class RangerClassifier(Ranger):
    """A `Ranger` that predicts classes even if it is a probability forest, as its wrapper did."""

    _kind = "ranger classifier"

    def predict(
        self,
        data: Any = None,
        predict_all: bool = False,
        num_trees: int | None = None,
        type: str = "response",
        *args: Any,
        **options: Any,
    ) -> Any:
        """Predict as `Ranger.predict` does, but give a Series of classes, or a table for "prob".

        "class" and "raw" are the names of tidymodels and caret for "response".
        """
        kind, forest = (
            choice("type", type, [*_CLASSES, "prob", "se", "terminalNodes"]),
            self._fitted,
        )
        if kind == "prob" and not forest.params.class_shares:
            raise ValueError(
                'type="prob" needs a probability forest. In R, fit it with classProbs = TRUE in '
                "caret's trainControl, or with probability = TRUE in tidymodels."
            )
        own = "response" if kind in (*_CLASSES, "prob") else kind
        result = super().predict(data, predict_all, num_trees, own, *args, **options)
        if own != "response" or predict_all:
            return result
        table = result.predictions
        if kind == "prob" or not forest.params.class_shares:
            return table
        winners = np.argmax(table.to_numpy(), axis=1)  # In R too, a tie goes to the first class.
        return labelled(forest, winners, table.index)
