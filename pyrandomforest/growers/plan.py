"""The boundary between a forest and its grower: what goes in, and what comes back."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from pyrandomforest.arrays import Floats, Ints, Longs
from pyrandomforest.trees.format import Trees

MOST_SINGLE_CLASS_BAGS = 31
MOST_BARE_ROOTS = 10_000


@dataclass(frozen=True)
class Plan:
    """The data and the settings that shape a tree, all checked already.

    An unsupervised plan is a classification of 2n rows: `x` holds the n real ones, `y` is n zeros
    and then n ones, and the grower makes the other n rows afresh for each tree.
    """

    x: Floats
    """Finite values, columns by rows (see `trees.format`). Growers leave it unchanged."""
    levels: Ints
    y: Floats
    """The centred response, or each row's class from 0."""
    classes: int
    """0 for regression. Every class has a row."""
    unsupervised: bool
    mtry: int
    nodesize: int
    maxnodes: int | None
    replace: bool
    sampsize: Longs
    """The draws from each stratum; one number if `strata` is None."""
    strata: Ints | None
    """Each row's stratum, from 0."""
    weights: Floats | None
    """Each row's sampling weight as given. A row of weight 0 is never drawn."""
    classwt: Floats | None
    """Each class's prior as given."""


class Batch(NamedTuple):
    """Some consecutive trees, fresh from a grower."""

    trees: Trees
    """In regression their values are centred, like the plan's `y`."""
    gain: Floats
    """For each node, what its split adds to its column's purity figure. 0 for a leaf."""
    inbag: Ints
    """How often each tree's bag drew each row: trees by rows."""
    x: Floats
    """The table they grew on: the plan's, but for an unsupervised tree's 2n rows."""


class Grower(Protocol):
    def grow(self, numbers: range) -> Batch:
        """Grow the trees with these numbers. An unsupervised batch is a single tree."""

    def shuffles(self, number: int, columns: int, repeats: int, rows: int) -> Ints:
        """Shuffle a tree's out-of-bag rows, `repeats` times for each column that it splits on.

        Entry [column, repeat, i] says which of those rows lends its value to the i-th.
        """


class SingleClassBags(ValueError):
    """`MOST_SINGLE_CLASS_BAGS` unstratified bags in a row each held a single class."""


class BareRoots(ValueError):
    """`MOST_BARE_ROOTS` classification trees in a row found no split."""
