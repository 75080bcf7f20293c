import warnings

import pytest

from pyrandomforest import randomForest, set_seed


@pytest.fixture(params=["R", "parallel"])
def engine(request):
    return request.param


@pytest.fixture
def RF(engine):
    """`randomForest` with 50 trees and a fixed seed, on each engine in turn."""

    def fit(*args, seed=1, ntree=50, **kwargs):
        if engine == "R":
            set_seed(seed)
            return randomForest(*args, ntree=ntree, **kwargs)
        return randomForest(*args, ntree=ntree, random_state=seed, **kwargs)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(five or fewer|never out of bag)")
        yield fit
