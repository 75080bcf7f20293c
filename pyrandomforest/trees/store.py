"""Collecting a forest's trees as they grow, without ever holding them twice."""

import functools
import threading
from collections.abc import Callable

import numpy as np

from pyrandomforest._util.resources import require_memory
from pyrandomforest.trees.format import GROUPS, Trees, empty_trees


class TreeStore:
    """Room for a known number of trees of unknown size.

    Places are given out in tree order, and any number of threads can then copy side by side.
    """

    def __init__(self, n_trees: int, remedy: str = "Use fewer trees.") -> None:
        """`remedy` ends the error that is raised if the trees would not fit in memory."""
        self._arrays, self._remedy = empty_trees(n_trees)._asdict(), remedy
        self._n_trees, self._n_placed, self._n_copying = n_trees, 0, 0
        self._changed = threading.Condition()

    def place(self, trees: Trees, shift: float = 0.0) -> Callable[[], None]:
        """Find room for the next trees. Return a function that copies them, with `shift` added.

        That function must be called, since the store cannot grow while a copy is pending.
        """
        first, self._n_placed = self._n_placed, self._n_placed + trees.n_trees
        places = {}
        for starts, names in GROUPS.items():
            bounds = self._arrays[starts][first : self._n_placed + 1]
            bounds[1:] = getattr(trees, starts)[1:] + bounds[0]
            for name in names:
                if len(own := getattr(trees, name)) or own.shape[1:] > self._arrays[name].shape[1:]:
                    places[name] = slice(int(bounds[0]), int(bounds[-1]))
        kept = self._arrays
        if any(at.stop > len(kept[name]) or not at.stop for name, at in places.items()):
            self._enlarge(trees, places)
        with self._changed:
            self._n_copying += 1
        return functools.partial(self._copy, trees, places, shift)

    def _enlarge(self, like: Trees, places: dict[str, slice]) -> None:
        """Make room for all the trees, supposing that the rest are the size of those so far."""
        growth = 1.02 * self._n_trees / self._n_placed
        shapes = {
            name: (int(growth * at.stop), *getattr(like, name).shape[1:])
            for name, at in places.items()
        }
        require_memory(
            sum(np.prod(shape) * self._arrays[name].itemsize for name, shape in shapes.items()),
            f"A forest of {self._n_trees:,} such trees",
            self._remedy,
        )
        with self._changed:
            self._changed.wait_for(lambda: not self._n_copying)
            for name, shape in shapes.items():
                if not len(self._arrays[name]):  # Unlike a resize, this touches no page.
                    self._arrays[name] = np.empty(shape, self._arrays[name].dtype)
                elif shape[0] > len(self._arrays[name]):
                    self._arrays[name].resize(shape, refcheck=False)  # No view outlives a copy.

    def _copy(self, trees: Trees, places: dict[str, slice], shift: float) -> None:
        try:
            for name, at in places.items():
                source, target = getattr(trees, name), self._arrays[name][at]
                if name == "value":
                    np.add(source, shift, out=target)
                elif name == "nodes":  # NumPy copies records field by field, which is slow.
                    target.view(np.uint64)[:] = source.view(np.uint64)
                else:
                    target[:] = source
        finally:
            with self._changed:
                self._n_copying -= 1
                self._changed.notify_all()

    def finish(self) -> Trees:
        """Return the trees, and give back the room that they did not need."""
        for starts, names in GROUPS.items():
            for array in (self._arrays[name] for name in names if len(self._arrays[name])):
                array.resize((self._arrays[starts][-1], *array.shape[1:]), refcheck=False)
        return Trees(**self._arrays)
