"""R's generator and samplers, and the seeded state that they share."""

from pyrandomforest.random.draws import rnorm, runif, sample
from pyrandomforest.random.generator import Stream
from pyrandomforest.random.seeding import is_seeded, set_seed, stream, working_copy
from pyrandomforest.random.twister import State, uniform

__all__ = [
    "State",
    "Stream",
    "is_seeded",
    "rnorm",
    "runif",
    "sample",
    "set_seed",
    "stream",
    "uniform",
    "working_copy",
]
