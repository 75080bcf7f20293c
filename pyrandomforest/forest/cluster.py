"""Growing and predicting on a Dask cluster."""

from collections.abc import Generator
from typing import Any

from pyrandomforest.forest.harvest import Harvest, Job


def harvests_from_cluster(
    client: Any, job: Job, seed: int, numbers: range
) -> Generator[Harvest, None, None]:
    """Yield the harvests of these trees in order."""
    raise NotImplementedError
