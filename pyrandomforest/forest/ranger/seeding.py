"""ranger's `seed`, `random_state` and `num_threads`, and what it takes from R's stream."""

from typing import Any

from pyrandomforest._util.arguments import number, whole_number
from pyrandomforest._util.threads import MAX_THREADS, thread_count
from pyrandomforest.forest.fit import Execution
from pyrandomforest.forest.settings import read_execution
from pyrandomforest.rbase.random import follows_r, read_seed, stream


def read_threads(num_threads: Any) -> int:
    """None and 0 mean every core."""
    if num_threads is None:
        return thread_count(None)
    return thread_count(whole_number("num_threads", num_threads, -1, MAX_THREADS) or None)


def is_seeded_as_in_r(seed: Any, random_state: Any) -> bool:
    """Say whether a call is seeded as an R script's would be: by `seed`, or by `set_seed`."""
    if seed is not None and random_state is not None:
        raise ValueError("seed and random_state each fix the forest. Give only one of them.")
    return seed is not None or follows_r(random_state)


def read_seeding(
    seed: Any, num_threads: Any, client: Any = None, random_state: Any = None
) -> Execution:
    """With neither seed, take one uniform from R's stream. `seed=0` is an unpredictable one."""
    if seed is not None:
        whole = seed if type(seed) is int else int(number("seed", seed))
        random_state = whole % 2**64 or read_seed(None)
    return read_execution(False, random_state, read_threads(num_threads), client)


def skip_quantreg_draws(n_rows: int, n_trees: int, random_state: Any) -> None:
    """Make the draws with which ranger picks a response in each leaf, to keep in step with R."""
    if follows_r(random_state):
        with stream() as source:
            source.runif(1)
            for _ in range(n_trees):
                source.sample(n_rows)
