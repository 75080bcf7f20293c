"""A model as a JSON header and named arrays: what a file and a pickle both hold."""

import copy
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from pyrandomforest._util.fields import RList
from pyrandomforest._util.hooks import STORED_CLASSES

FORMAT = "pyrandomforest"
VERSION = 3


class InvalidState(ValueError):
    """What was read is damaged, foreign or too new. `load` blames the file for nothing else."""


def require(holds: object, fault: str) -> None:
    """Raise InvalidState unless something that was read holds."""
    if not holds:
        raise InvalidState(fault)


@contextmanager
def parsing(part: str, *refusals: type[Exception]) -> Iterator[None]:
    """Blame the file when a parser refuses this part of it with one of these exceptions."""
    try:
        yield
    except InvalidState:
        raise
    except refusals as fault:
        raise InvalidState(f"{part} is damaged: {str(fault) or type(fault).__name__}") from fault


@dataclass
class State:
    """A header and arrays. Reading checks each part, since the file may be damaged or hostile."""

    header: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    keep_rows: bool = True
    """False while a model without its training rows is written, for as small a file as can be."""

    def put(self, name: str, value: Any) -> None:
        """Store an array, or anything that JSON holds. None is left out."""
        if isinstance(value, np.ndarray):
            self.arrays[name] = value
        elif value is not None:
            self.header[name] = value

    def __contains__(self, name: str) -> bool:
        return name in self.arrays or name in self.header

    def value(self, name: str, kind: type) -> Any:
        """Return an entry of the header, which must have exactly this type."""
        if type(found := self.header.get(name)) is not kind:
            raise InvalidState(f"{name} is missing or not {kind.__name__}")
        return found

    def count(self, name: str, least: int, most: int) -> int:
        """Return a whole number of the header, which must be in this range."""
        require(least <= self.value(name, int) <= most, f"{name} is out of range")
        return self.header[name]

    def array(
        self,
        name: str,
        dtype: DTypeLike,
        *shape: int | None,
        within: tuple[float, float] | None = None,
    ) -> np.ndarray:
        """Return an array of this type and shape, where None is any length."""
        require(name in self.arrays, f"{name} is missing")
        found = self.arrays[name]
        fits = found.shape == shape or (
            found.ndim == len(shape)
            and all(want in (None, has) for want, has in zip(shape, found.shape, strict=True))
        )
        fits = fits and found.dtype.newbyteorder("=") == dtype
        require(fits, f"{name} has the wrong type or shape")
        if within is not None and found.size:
            require(within[0] <= found.min() <= found.max() <= within[1], f"{name} is out of range")
        if found.flags.carray and found.dtype.isnative:  # As kernels need it.
            return np.asarray(found)
        return np.array(found, dtype, order="C")

    def put_part(self, name: str, part: "State") -> None:
        """Store another state within this one: its header as `name`, its arrays as `name.*`."""
        self.header[name] = part.header
        self.arrays |= {f"{name}.{key}": values for key, values in part.arrays.items()}

    def part(self, name: str) -> "State":
        """Return the state that `put_part` stored."""
        prefix = f"{name}."
        arrays = {k.removeprefix(prefix): v for k, v in self.arrays.items() if k.startswith(prefix)}
        return State(self.value(name, dict), arrays)

    @property
    def version(self) -> int:
        """The format version that was written, for a reader that must convert an older one."""
        return self.count("version", 1, 2**63)

    def kind(self) -> str:
        """Return the kind of model, if this release can read it."""
        require(self.header.get("format") == FORMAT, "it is not a saved pyrandomforest model")
        require(
            self.version <= VERSION,
            f"it has format version {self.version}, and this release reads up to {VERSION}. "
            "Upgrade pyrandomforest",
        )
        return self.value("kind", str)


class Stored(ABC):
    """A model that `save`, `load` and `pickle` can carry."""

    _kind: ClassVar[str]

    @abstractmethod
    def _write(self, state: State) -> None:
        """Store the model's fields, usually by a `Record`."""

    @classmethod
    @abstractmethod
    def _read(cls, state: State) -> Self:
        """Rebuild a model from what `_write` stored, checking all of it."""

    def _without_rows(self) -> Self:
        """Return a model that predicts new data the same, and has nothing of any training row."""
        raise ValueError(f"A {type(self).__name__} cannot be saved with keep_rows=False.")

    def _state(self, keep_rows: bool = True) -> State:
        state = State({"format": FORMAT, "version": VERSION, "kind": self._kind}, {}, keep_rows)
        (self if keep_rows else self._without_rows())._write(state)
        return state

    def __reduce__(self) -> tuple[Any, ...]:
        state = self._state()
        return restore, (state.header, state.arrays)

    @classmethod
    def _unpickle(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        """Rebuild a model of this class. The pickles of 0.1.0 and 0.2.0 name this, so it stays."""
        state = State(header, arrays)
        require(state.kind() == cls._kind, "it holds another kind of model")
        return cls._read(state)


def restore(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    """Rebuild a model of any kind. Pickles name this function, so it must never move."""
    state = State(header, arrays)
    require(state.kind() in STORED_CLASSES, "it holds a kind of model that this release lacks")
    return STORED_CLASSES[state.kind()]()._read(state)


class _Called(Protocol):
    call: str


Contents = TypeVar("Contents", bound=_Called)


class StoredFit(RList, Stored, Generic[Contents]):
    """A model that keeps its data in one object, `_fitted`, and works out R's fields from it."""

    def __init__(self, fitted: Contents) -> None:
        self._fitted = fitted

    @property
    def call(self) -> str:
        """The call that made the model, with data shown by its shape."""
        return self._fitted.call

    @call.setter
    def call(self, text: str) -> None:
        self._fitted.call = text

    # A skops file of release 0.2.0 holds a forest in this form.
    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update(vars(self._unpickle(json.loads(stored["header"]), stored["arrays"])))

    # Copies would otherwise go the way of pickles, and lose the training predictors.
    def __copy__(self) -> Self:
        return type(self)(copy.copy(self._fitted))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)(copy.deepcopy(self._fitted, memo))
