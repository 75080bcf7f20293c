"""What the classes of a forest, a tree and a gbm have in common."""

import copy
import json
from typing import Any, Generic, Protocol, Self, TypeVar

from pyrandomforest._util.fields import RList
from pyrandomforest.storage.state import Stored


class _Called(Protocol):
    call: str


Contents = TypeVar("Contents", bound=_Called)


class Holder(RList, Stored, Generic[Contents]):
    """A model whose fields are read from the arrays that its fit left."""

    def __init__(self, fitted: Contents) -> None:
        self._fitted = fitted

    @property
    def call(self) -> str:
        """The call that made the model, with data shown by its shape."""
        return self._fitted.call

    @call.setter
    def call(self, text: str) -> None:
        self._fitted.call = text

    # skops stores these plain values, and cannot call the function that `__reduce__` names.
    def __getstate__(self) -> dict[str, Any]:
        state = self._state()
        return {"header": json.dumps(state.header), "arrays": state.arrays}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update(vars(self._unpickle(json.loads(stored["header"]), stored["arrays"])))

    # Copies would otherwise go the way of pickles, and lose the training predictors.
    def __copy__(self) -> Self:
        return type(self)(copy.copy(self._fitted))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)(copy.deepcopy(self._fitted, memo))
