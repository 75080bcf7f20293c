"""R's generator and samplers, and the seeded state that they share."""

from pyrandomforest.rbase.random.draws import rnorm, runif, sample
from pyrandomforest.rbase.random.streams import (
    Stream,
    draws_for,
    follows_r,
    is_seeded,
    own_stream,
    read_seed,
    set_seed,
    stream,
    working_copy,
)
from pyrandomforest.rbase.random.twister import State, uniform

__all__ = [
    "State",
    "Stream",
    "draws_for",
    "follows_r",
    "is_seeded",
    "own_stream",
    "read_seed",
    "rnorm",
    "runif",
    "sample",
    "set_seed",
    "stream",
    "uniform",
    "working_copy",
]
