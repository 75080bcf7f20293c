"""What the recorded cases cannot show: rpart with the general functions, and where R is wrong."""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyrandomforest as prf
from tests.interop.serving import feeds

SEATS, AIR = prf.load_dataset("Carseats"), prf.load_dataset("airquality")


@pytest.mark.parametrize(
    "options", [{"parms": {"loss": [[0, 1], [3, 0]]}, "usesurrogate": 1}, {"usesurrogate": 0}]
)
def test_xerror_is_the_loss_of_refitted_trees(options):
    data, folds = (
        SEATS.assign(Advertising=SEATS.Advertising.mask(SEATS.Age > 65)),
        np.arange(400) % 2,
    )
    # Each fold has the same classes, so that its priors are those of the whole.
    data = data.sort_values("US").reset_index(drop=True)
    fit = prf.rpart("US ~ Advertising", data, np.ones(400), xval=folds, cp=0, maxdepth=1, **options)
    loss, total = np.array(options.get("parms", {"loss": 1 - np.eye(2)})["loss"]), 0
    for fold in range(2):
        part = prf.rpart(
            "US ~ Advertising", data[folds != fold], np.ones(200), cp=0, maxdepth=1, **options
        )
        held = data[folds == fold]
        total += loss[held.US.cat.codes, part.predict(held, "class").cat.codes].sum()
    assert len(fit.cptable) == 2
    assert_allclose(fit.cptable.xerror.iloc[-1] * fit.frame.dev[1], total)


def test_partial_dependence_and_files_follow_the_surrogates(tmp_path):
    fit, gappy = prf.rpart("Ozone ~ .", AIR), AIR.assign(Temp=AIR.Temp.mask(AIR.Day > 15))
    curve = prf.partialPlot(fit, gappy, "Wind", n_pt=4, plot=False)
    assert_allclose(curve.y, [fit.predict(gappy.assign(Wind=each)).mean() for each in curve.x])
    prf.save(fit, tmp_path / "a.npz", keep_rows=False)
    assert_array_equal(prf.load(tmp_path / "a.npz").predict(gappy), fit.predict(gappy))
    with pytest.raises(ValueError, match="only predict can follow surrogates"):
        prf.shap_values(fit, gappy)
    prf.to_onnx(fit, path := str(tmp_path / "a.onnx"))
    session = pytest.importorskip("onnxruntime").InferenceSession(path)
    (served,) = session.run(None, feeds(session, gappy))
    assert_array_equal(served, fit.predict(gappy).mask(gappy.iloc[:, 1:].isna().any(axis=1)))


@pytest.mark.parametrize("response", ["Sales", "ShelveLoc", "US"])
def test_no_two_labels_overlap(response):
    fit = prf.rpart(f"{response} ~ .", SEATS, cp=0, minsplit=6, xval=0)
    fit = prf.prune(fit, fit.cptable.CP[fit.cptable.nsplit < 30].iloc[-1])
    prf.rpart_plot(fit)
    plt.gcf().draw_without_rendering()
    boxes = [(each.get_bbox_patch() or each).get_window_extent() for each in plt.gca().texts]
    assert len(boxes) == 1 + len(fit.frame) + len(fit.frame) // 2 > 40
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_a_tree_is_drawn_alike_and_plotcp_has_the_errors():
    prf.rpart_plot(prf.tree("Sales ~ .", SEATS))
    assert plt.gca().texts[0].get_text().split() == ["ShelveLoc", "=", "Bad,", "Medium"]
    prf.plotcp(fit := prf.rpart("Sales ~ .", SEATS))
    assert_array_equal(plt.gca().lines[0].get_ydata(), fit.cptable.xerror)


def test_other_methods_are_named():
    with pytest.raises(ValueError, match="poisson"):
        prf.rpart("Sales ~ .", SEATS, method="poisson")


def test_folds_may_go_with_the_whole_table():
    folds, subset = np.arange(len(AIR)) % 3, np.arange(40, len(AIR))
    used = subset[AIR.Ozone[subset].notna()]
    fit = prf.rpart("Ozone ~ .", AIR, subset=subset, xval=folds)
    assert fit.cptable.equals(prf.rpart("Ozone ~ .", AIR.iloc[used], xval=folds[used]).cptable)


@pytest.mark.filterwarnings("error")
def test_a_negative_cp_grows_the_whole_tree():
    fit = prf.rpart("Temp ~ Wind + Day + Month", AIR, cp=-1, minsplit=2, minbucket=1)
    assert_allclose(fit.predict(), AIR.Temp)
    assert fit.cptable.notna().all(axis=None)


def test_a_lone_root_is_cross_validated():
    folds = np.arange(400) % 2
    misses = SEATS.Sales - SEATS.Sales.groupby(folds).mean().to_numpy()[1 - folds]
    fit = prf.rpart("Sales ~ Urban", SEATS, xval=folds, cp=0.5)
    assert_allclose(fit.cptable.xerror * fit.frame.dev, (misses**2).sum())


def test_a_labelled_loss_goes_by_its_labels():
    loss = pd.DataFrame([[0, 5], [1, 0]], ["Yes", "No"], ["Yes", "No"])
    assert prf.rpart("US ~ .", SEATS, parms={"loss": loss}).parms["loss"].tolist() == [
        [0, 1],
        [5, 0],
    ]


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("number", 1, 3, "not in order"),
        ("n_splits", 0, 0, "has no parent"),
        ("n_splits", -1, 1, "lacks its children"),
        ("complexity", -1, 9.0, "complexity is not in order"),
    ],
)
def test_damaged_nodes_are_refused(name, place, value, message):
    restore, (header, arrays) = prf.rpart("Ozone ~ .", AIR, xval=0).__reduce__()
    arrays[f"nodes.{name}"][place] = value
    with pytest.raises(ValueError, match=message):
        restore(header, arrays)
