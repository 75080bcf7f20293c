"""What a train fit keeps, in memory and in its files."""

import pickle

import numpy as np
import pandas as pd
import pytest

from pyrandomforest import (
    caret,
    grow,
    load,
    load_dataset,
    na_learn,
    na_omit,
    na_roughfix,
    predict,
    save,
    train,
    trainControl,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

SEATS = load_dataset("Carseats")[:120]
HOLES = SEATS.assign(Price=SEATS.Price.mask(SEATS.index % 7 == 0))
DISTINCT = np.linspace(1, 2, 120)
SMALL = {"ntree": 10, "tuneGrid": [2], "random_state": 1, "trControl": trainControl("none")}
BY_SHELF = {"strata": "ShelveLoc", "sampsize": [10] * 3}


@pytest.mark.parametrize("keep_rows", [True, False])
@pytest.mark.parametrize(
    "settings",
    [
        BY_SHELF,
        {"weights": DISTINCT},
        {"weights": "Age", "preProcess": "scale"},
        {"trControl": trainControl("cv", index=[range(80)])},
    ],
)
def test_a_fit_and_its_final_forest_load(settings, keep_rows, tmp_path):
    fit = train("Sales ~ .", HOLES, na_action=na_learn, **SMALL | settings)
    save(fit, tmp_path / "fit", keep_rows=keep_rows)
    save(fit.finalModel, tmp_path / "forest", keep_rows=keep_rows)
    assert predict(load(tmp_path / "fit"), HOLES).equals(predict(fit))
    assert load(tmp_path / "forest").importance.equals(fit.finalModel.importance)


def test_a_fit_of_version_2_that_lost_its_forests_settings_loads():
    fit = train("Sales ~ .", HOLES, na_action=na_learn, **SMALL | BY_SHELF)
    rebuild, (header, arrays) = fit.__reduce__()
    forest = {k: v for k, v in header["finalModel"].items() if not k.startswith("recipe.")}
    header |= {"version": 2, "finalModel": forest | {"version": 2}}
    old = rebuild(header, {k: v for k, v in arrays.items() if ".recipe." not in k})
    assert predict(pickle.loads(pickle.dumps(old)), HOLES).equals(predict(fit))
    rebuild, (header, arrays) = fit.finalModel.__reduce__()
    del header["recipe.na_learn"]
    assert rebuild(header | {"version": 2}, arrays).predicted.equals(fit.finalModel.predicted)


def test_a_loaded_forest_with_distinct_weights_grows():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 3)), columns=list("yab"))
    fit = train("y ~ .", table, weights=DISTINCT, **SMALL)
    grown = grow(pickle.loads(pickle.dumps(fit)).finalModel, 3, data=table)
    whole = train("y ~ .", table, weights=DISTINCT, **SMALL | {"ntree": 13})
    assert predict(grown, table).equals(predict(whole, table))


def test_strata_that_repeat_a_factor_are_not_stored_beside_weights_that_repeat_a_number():
    fit = train("Sales ~ .", SEATS, weights="Age", **SMALL | BY_SHELF)
    assert SEATS.ShelveLoc.cat.codes.to_numpy(np.int32).tobytes() not in pickle.dumps(fit)


@pytest.mark.parametrize(
    "given", [("Sales ~ .", HOLES), (HOLES.drop(columns="Sales"), HOLES.Sales)]
)
@pytest.mark.parametrize(
    ("settings", "incomplete"),
    [
        (SMALL | {"na_action": na_omit}, False),
        (SMALL | {"na_action": na_learn}, True),
        (SMALL | {"na_action": na_roughfix, "preProcess": "center"}, True),
        (SMALL | {"preProcess": "medianImpute"}, True),
        ({"method": "ranger", "num_trees": 10, "trControl": trainControl("none")}, True),
        ({"method": "gbm", "trControl": trainControl("none")}, True),
    ],
)
def test_a_fit_and_its_model_know_whether_training_rows_lacked_values(given, settings, incomplete):
    fit = pickle.loads(pickle.dumps(train(*given, **settings)))
    assert fit._schema.incomplete is fit.finalModel._fitted.schema.incomplete is incomplete


def test_no_result_changes_with_its_input():
    x, y, rows = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 2, np.arange(40)
    weights, out, grid = np.linspace(1, 2, 60), np.arange(40, 60), np.array([1, 2])
    counts, cutoff = np.array([[3, 1], [2, 4]]), np.array([0.3, 0.7])
    frame, labels = pd.DataFrame(x, copy=False), pd.Categorical(y)
    control = trainControl(index=[rows], indexOut={"a": out}, savePredictions=True)
    settings = SMALL | {"trControl": control, "tuneGrid": grid, "weights": weights}
    fit = train(frame, labels, cutoff=cutoff, classwt=cutoff, **settings)
    steps = caret.preProcess(frame, "zv")
    results = [
        *(control, fit, steps, predict(steps, frame), predict(steps, x)),
        *(caret.downSample(frame, labels, list=True), caret.upSample(x, labels)),
        *(caret.expand_grid(mtry=grid), caret.confusionMatrix(counts)),
        predict(caret.dummyVars("~ .", named := frame.add_prefix("x")), named),
    ]
    before = pickle.dumps([results, predict(fit)])
    for each in (x, rows, weights, out, grid, counts, cutoff):
        each *= 2
    labels[:] = 0
    assert pickle.dumps([results, predict(fit)]) == before
