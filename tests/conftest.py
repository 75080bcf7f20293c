import pytest

from pyrandomforest import load_dataset, set_seed


@pytest.fixture(params=["R", "parallel"])
def engine(request):
    """Return a function that starts one of the growers afresh and gives the arguments for it."""

    def start(seed=1):
        set_seed(seed if request.param == "R" else None)
        return {} if request.param == "R" else {"random_state": seed}

    return start


@pytest.fixture
def iris():
    return load_dataset("iris")


@pytest.fixture
def X(iris):
    return iris.iloc[:, :4]


@pytest.fixture
def Y(iris):
    return iris.Species


@pytest.fixture
def boston():
    return load_dataset("Boston").iloc[::3]


@pytest.fixture
def seats():
    return load_dataset("Carseats").iloc[:120]
