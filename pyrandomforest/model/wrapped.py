"""A model that stands behind steps of its own, as in caret's `train` and in a workflow."""

from typing import Any

import numpy as np

from pyrandomforest._util.arrays import Floats
from pyrandomforest.data import Schema
from pyrandomforest.model.base import Importance, Model, model_of
from pyrandomforest.model.ensemble import Ensemble
from pyrandomforest.model.steps import Step


class WrappedModel(Model):
    """It reads the user's table, and leaves the rest to the `final` model."""

    def __init__(self, fit: Any, schema: Schema, steps: tuple[Step, ...], final: Any) -> None:
        super().__init__(fit, schema)
        self.steps, self.final = steps, model_of(final)
        self.forest = self.final.forest

    @property
    def columns(self) -> Schema:
        return self.final.schema

    def ensemble(self) -> Ensemble:
        return self.first_trees(None)

    def first_trees(self, n_trees: Any) -> Ensemble:
        return self.final.first_trees(n_trees)

    def totals(self, x: Floats, n_jobs: int, n_trees: Any = None) -> np.ndarray:
        return self.final.totals(x, n_jobs, n_trees)

    def importance(self) -> Importance | None:
        return self.final.importance()
