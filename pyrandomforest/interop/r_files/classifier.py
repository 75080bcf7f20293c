"""A ranger forest that was a classifier of caret or tidymodels in R."""

from dataclasses import replace
from typing import Any

import numpy as np

from pyrandomforest._util.arguments import choice
from pyrandomforest.forest.ranger import Ranger
from pyrandomforest.forest.ranger.prediction import RangerPrediction, labelled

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
    ) -> RangerPrediction:
        """Predict as `Ranger.predict` does, but give probabilities only for `type="prob"`.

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
        if kind not in _CLASSES or predict_all or not forest.params.class_shares:
            return result
        table = result.predictions
        winners = np.argmax(table.to_numpy(), axis=1)  # In R too, a tie goes to the first class.
        return replace(result, predictions=labelled(forest, winners, table.index))
