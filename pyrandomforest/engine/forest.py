"""A fitted forest, and the interface of the accumulators that hold its results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self, TypeVar

from pyrandomforest._util.arrays import Floats
from pyrandomforest.data import Schema, TrainingSet
from pyrandomforest.data.schema import Task
from pyrandomforest.engine.alignment import Alignment
from pyrandomforest.engine.batches import BatchResult, BatchTask
from pyrandomforest.engine.calibration import Calibration, Line
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.storage.records import Record, Sizes
from pyrandomforest.storage.state import State

R_STREAM = "R"
R_FILE = "R"
"""Stands for the rows' fingerprint in the run of a forest from R's file."""
PARALLEL, RANGER = "parallel", "ranger"
MAX_TREES = 1_000_000
MAX_PERMUTATIONS = 1_000

Result = TypeVar("Result", bound="Accumulator")


class OutputOptions(NamedTuple):
    """The settings that shape a forest's results, but not its trees."""

    cutoff: Floats
    """The winning class has the most votes for its cutoff, `(n_classes,)`."""
    norm_votes: bool = True
    oob_prox: bool = False
    n_permutations: int = 1
    corr_bias: bool = False
    center: float = 0.0
    """The mean response, after `set_seed` or with a bias correction. Otherwise 0."""


class Run(NamedTuple):
    """The seed and tree numbers of one fit, by which `combine` detects duplicate trees."""

    rows: str
    """The training rows' fingerprint, "" for the forest's own, or `R_FILE` if R grew the trees."""
    settings: str
    seed: int
    first: int
    stop: int


class Residuals(NamedTuple):
    """Quantiles of the out-of-bag `(y - prediction) / (spread + offset)`.

    A row's spread is the standard deviation of its trees' predictions.
    """

    n_trees: int
    """The size of the forest that they describe."""
    offset: float
    probabilities: Floats
    quantiles: Floats


@dataclass
class Forest:
    """A fitted forest. Its trees, and all that was measured on them, are in `results`."""

    schema: Schema
    params: TreeParams
    options: OutputOptions
    engine: str
    call: str = ""
    n_trees: int = 0
    runs: tuple[Run, ...] = ()
    bias_correction: Floats | None = None
    """The intercept and slope that `corr_bias` fits, about the mean response."""
    training: TrainingSet | None = None
    """None if the trees did not all grow on the same rows."""
    test_set: TrainingSet | None = None
    results: dict[type["Accumulator"], "Accumulator"] = field(default_factory=dict)
    has_copies: bool = False
    """Whether trees grew on copied rows, so that no row counts as out of bag."""
    has_clusters: bool = False
    """Whether the bags drew whole clusters. It is known even where the rows are not."""
    calibration: Calibration | None = None
    """What an `autoForest` makes of its trees' mean."""
    residuals: Residuals | None = None
    """What prediction intervals need, once it has been worked out."""

    @property
    def is_from_r(self) -> bool:
        """Whether the first trees were read from R's file."""
        return self.runs[0].rows == R_FILE

    @property
    def task(self) -> Task:
        return self.schema.task

    @property
    def n_classes(self) -> int:
        return len(self.options.cutoff)

    @property
    def rows(self) -> TrainingSet:
        """The training rows, for code that runs only when the forest has them."""
        assert self.training is not None
        return self.training

    @property
    def output_line(self) -> Line | None:
        """Any bias correction or calibration of numbers, as a line through the trees' mean."""
        if self.calibration and not self.n_classes:
            return self.calibration.line
        if (correction := self.bias_correction) is None:
            return None
        return Line(self.options.center + correction[0], correction[1], self.options.center)

    def tree_settings(self) -> list[tuple[TreeParams, int]]:
        """Return the settings of each kind of tree, with the number of such trees."""
        return [(self.params, self.n_trees)]

    def sizes(self) -> Sizes:
        """Return the sizes that stored fields refer to by name.

        `n_scored` counts the training rows and, in an unsupervised forest, the synthetic ones.
        """
        return {
            "n_trees": self.n_trees,
            "n_columns": len(self.schema.predictors),
            "n_classes": self.n_classes,
            "n_rows": len(self.training or ()),
            "n_scored": 0 if self.training is None else len(self.training.targets),
            "n_test": len(self.test_set or ()),
        }

    def get(self, kind: type[Result]) -> Result | None:
        """Return a result, or None if the forest lacks it."""
        found = self.results.get(kind)
        return found if isinstance(found, kind) else None

    def __getitem__(self, kind: type[Result]) -> Result:
        found = self.get(kind)
        assert found is not None, kind
        return found

    def put(self, result: "Accumulator | None") -> None:
        if result is not None:
            self.results[type(result)] = result


class Accumulator(ABC):
    """One result of a forest, which is built up as batches of trees arrive in order.

    Threads add to different accumulators side by side and, where `by_rows` is set, to different
    blocks of rows of the same one.
    """

    by_rows: ClassVar[bool] = False
    needs_same_rows: ClassVar[bool] = True
    """Whether the result describes the training rows, so that merging needs the same ones."""
    stored: ClassVar[Record] = Record()
    """The fields that files and pickles hold, with shapes in terms of `Forest.sizes`."""

    @classmethod
    @abstractmethod
    def start(cls, forest: Forest) -> Self:
        """Create an empty accumulator for this forest."""

    def open(self, forest: Forest, n_trees: int, task: BatchTask) -> None:  # noqa: B027
        """Make room for `n_trees` in all, and ask `task` for anything more that `add` needs."""

    @abstractmethod
    def add(self, forest: Forest, batch: BatchResult, block: int) -> Callable[[], object] | None:
        """Add the next trees. Return any work that need not wait for its turn, such as a copy."""

    def close(self, forest: Forest, n_jobs: int) -> None:  # noqa: B027
        """Finish, once the forest has all its trees."""

    @classmethod
    @abstractmethod
    def merge(cls, parts: Sequence[Forest], merged: Forest, n_jobs: int) -> Self | None:
        """Join the results of forests that all have this one, or return None if they clash."""

    def aligned(self, alignment: Alignment) -> Self:
        """Return the result for another order of the columns, levels and classes."""
        return self

    def write(self, state: State) -> None:
        """Store the fields that `stored` declares."""
        self.stored.write(state, self)

    @classmethod
    def read(cls, state: State, forest: Forest) -> Self | None:
        """Return the stored result, with every shape and range checked, or None if it is absent."""
        fields = cls.stored.read(state, **forest.sizes())
        return cls(**fields) if fields else None
