"""ranger's names for the arguments, in the errors of the fit that it shares with randomForest."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_PHRASES = {
    "ntree": "num_trees",
    "nodesize": "min_node_size",
    "maxnodes": "max_depth",
    "keep_forest": "write_forest",
    "nPerm=1": "Permutation importance",
    "nPerm or n_jobs": "num_threads",
    "A sampsize": "A bag",
}


@contextmanager
def in_rangers_words(sampsize: str) -> Iterator[None]:
    """Reword any refusal that is raised inside. `sampsize` names what sets a bag's size."""
    phrases = _PHRASES | {"sampsize": sampsize}
    try:
        yield
    except ValueError as error:
        if error.args and isinstance(message := error.args[0], str):
            pattern = rf"\b({'|'.join(phrases)})\b"
            error.args = (
                re.sub(pattern, lambda found: phrases[found[0]], message),
                *error.args[1:],
            )
        raise
