"""The `Grower` that draws from R's stream."""

import numpy as np

from pyrandomforest._util.arrays import Ints, Longs
from pyrandomforest.engine.growers.base import GrownTrees, TrainingArrays
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.engine.growers.r_stream.bags import fill_with_permutations
from pyrandomforest.engine.growers.r_stream.classification import ClassTrees
from pyrandomforest.engine.growers.r_stream.regression import RegressionTrees
from pyrandomforest.rbase.random import Stream


class StreamGrower:
    """Grows R's trees in stream order, whatever their numbers. A numeric `y` must be centred."""

    def __init__(self, data: TrainingArrays, params: TreeParams, stream: Stream) -> None:
        self._stream = stream
        kind = ClassTrees if data.task.classifies else RegressionTrees
        self._trees = kind(data, params, stream)

    def grow(self, numbers: range) -> GrownTrees:
        return self._trees.grow(len(numbers))

    def permute(self, numbers: range, n_used: Longs, n_permutations: int, n_oob: Longs) -> Ints:
        orders = np.empty(n_used @ n_oob * n_permutations, np.int32)
        fill_with_permutations(self._stream.state, n_used, n_permutations, n_oob, orders)
        return orders
