"""The grower that a forest talks to."""

import numpy as np

from pyrandomforest.arrays import Ints
from pyrandomforest.growers.plan import Batch, Plan
from pyrandomforest.growers.r_stream.bags import shuffle
from pyrandomforest.growers.r_stream.classification import ClassTrees
from pyrandomforest.growers.r_stream.regression import RegressionTrees
from pyrandomforest.random.generator import Stream
from pyrandomforest.trees.format import join


class StreamGrower:
    """Grows R's trees. Their numbers play no part: each draws on from where the stream stands."""

    def __init__(self, plan: Plan, stream: Stream) -> None:
        self._stream = stream
        self._trees = (ClassTrees if plan.classes else RegressionTrees)(plan, stream)

    def grow(self, numbers: range) -> Batch:
        batches = [self._trees.grow() for _ in numbers]
        if len(batches) == 1:
            return batches[0]
        return Batch(
            join([batch.trees for batch in batches]),
            np.concatenate([batch.gain for batch in batches]),
            np.concatenate([batch.inbag for batch in batches]),
            batches[0].x,
        )

    def shuffles(self, number: int, columns: int, repeats: int, rows: int) -> Ints:
        orders = np.empty((columns, repeats, rows), np.int32)
        shuffle(self._stream.state, orders)
        return orders
