"""pROC and ROCR on data as people hold it. tests/test_recorded.py holds their numbers to R's."""

import pickle
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from pyrandomforest import plot, pROC
from pyrandomforest.metrics.roc import count_curve
from pyrandomforest.pROC import auc, ci_auc, coords, roc, roc_test
from pyrandomforest.ROCR import performance, prediction

Y = pd.Series([0, 0, 1, 0, 1, 1, 0, 1, 1, 0, 1], range(10, 21), name="y")
S = pd.Series([0.1, 0.4, 0.35, 0.2, 0.8, 0.4, 0.7, 0.9, 0.6, 0.3, 0.4], Y.index, name="s")
OTHER = S.to_numpy()[::-1] + Y / 7
WORDS = Y.map({0: "no", 1: "yes"})
PROB = pd.DataFrame({"no": 1 - S, "yes": S})
POOR = pd.Series([0.9, 0.8, 0.4, 0.5, 0.2, 0.1])
AREA = pytest.approx(0.8)  # R's.


def rocr_area(scores, labels, **options):
    return performance(prediction(scores, labels, **options), "auc").y_values[0][0]


def test_the_counts_and_area_are_those_of_comparing_every_row():
    rng = np.random.default_rng(1)
    scores, positive = rng.integers(0, 9, 60) / 1, rng.random(60) < 0.4
    curve = count_curve(scores, positive)
    called = scores >= np.append(np.inf, curve.scores)[:, None]
    assert curve.tp.tolist() == (called & positive).sum(1).tolist()
    assert curve.tn.tolist() == (~called & ~positive).sum(1).tolist()
    wins = np.sign(scores[positive, None] - scores[~positive])
    assert curve.area() == pytest.approx((wins.mean() + 1) / 2)


@pytest.mark.parametrize(
    "labels",
    [
        WORDS,
        WORDS.tolist(),
        WORDS.astype(pd.CategoricalDtype(["maybe", "no", "yes"])),
        Y == 1,
        (Y == 1).astype("boolean"),
        Y.to_numpy(float),
        (Y * 8 + 2).astype("category"),
        Y.to_frame(),
        Y[::-1],
    ],
)
def test_any_kind_of_label_gives_the_same_area(labels):
    assert auc(labels, S, direction="<") == AREA
    assert rocr_area(S, labels) == AREA


def test_every_way_to_give_the_data_gives_the_same_curve():
    table = pd.DataFrame({"y": Y, "my score": S, "other": OTHER})
    assert roc("y ~ `my score`", table).auc == AREA
    assert roc(formula="y ~ exp(`my score`)", data=table).auc == AREA
    assert roc("Y ~ S").auc == AREA
    assert roc(table, "y", "my score").auc == AREA
    assert roc(controls=S[Y == 0], cases=S[Y == 1]).auc == AREA
    assert list(roc("y ~ .", data=table)) == ["my score", "other"]
    assert roc_test("y ~ .", table).statistic == pytest.approx(1.4271, abs=1e-4)


def test_choices_are_reported_unless_given_or_quiet(capsys):
    roc(Y == 1, -S)
    assert capsys.readouterr().err == (
        "Setting levels: control = FALSE, case = TRUE\nSetting direction: controls > cases\n"
    )
    roc(Y, S, quiet=True)
    roc(Y, S, levels=["0", "1"], direction="<")
    assert capsys.readouterr().err == ""


def test_the_positive_class_can_be_chosen():
    assert rocr_area(-S, WORDS, label_ordering=["yes", "no"]) == AREA
    assert rocr_area(-S, WORDS.astype(pd.CategoricalDtype(["yes", "no"], True))) == AREA
    assert rocr_area([S[::-1], S], [Y, Y]) == AREA


def test_missing_rows_are_left_out_or_make_the_result_missing():
    holed = S.where(S != 0.7)
    assert roc(Y, holed).auc == roc(Y.drop(16), S.drop(16)).auc == roc(Y.where(S != 0.7), S).auc
    assert np.isnan(roc(Y, holed, na_rm=False))


@pytest.mark.parametrize(
    "call", [roc, auc, ci_auc, pROC.ci, pROC.plot_roc, partial(roc_test, predictor2=OTHER)]
)
def test_a_third_class_is_left_out_only_on_request(call):
    three = Y.where(S != 0.7, 2)
    with pytest.raises(ValueError, match=r"classes 0, 1, 2.*levels=\[0, 1\]"):
        call(three, S)
    assert len(roc(three, S, levels=[0, 1]).controls) == 4


@pytest.mark.filterwarnings("ignore:The scores are named")
@pytest.mark.parametrize("classes", [("No", "Yes"), (0, 1), (False, True)])
def test_a_score_named_after_a_class_can_be_worse_than_chance(classes):
    y, score = pd.Series(np.repeat(classes, 3), name="y"), POOR.rename(classes[1])
    areas = [auc(y, score), auc(y, score.to_frame()), ci_auc(y, score)[1], rocr_area(score, y)]
    areas += [pROC.plot_roc(y, score).auc, *roc_test(y, score, score**2).estimate]
    assert areas == pytest.approx([1 / 9] * 7)  # One of the nine pairs is in the right order.
    assert auc(y, score, direction=">") == auc(y, score.to_numpy()) == pytest.approx(8 / 9)


@pytest.mark.filterwarnings("ignore:The scores are named")
def test_a_formulas_score_is_named_by_its_column():
    table = pd.DataFrame({"y": ["No"] * 3 + ["Yes"] * 3, "Yes": POOR})
    assert auc("y ~ Yes", table) == auc(table, "y", "Yes") == pytest.approx(1 / 9)


@pytest.mark.filterwarnings("error")
def test_the_first_classs_score_has_the_area_of_the_seconds():
    assert auc(WORDS, PROB.no) == AREA
    assert rocr_area(PROB.no, WORDS) == AREA
    assert rocr_area([PROB.no, PROB.no], [WORDS, WORDS]) == AREA
    assert rocr_area(PROB.no, WORDS, label_ordering=["no", "yes"]) == pytest.approx(0.2)


def test_a_complement_that_kept_its_name_is_warned_of():
    with pytest.warns(UserWarning, match='named .no.*direction="<"'):
        assert auc(WORDS, 1 - PROB.no) == pytest.approx(0.2)
    with pytest.warns(UserWarning, match=r"named .no.*label_ordering=\['no', 'yes'\]"):
        assert rocr_area(1 - PROB.no, WORDS) == pytest.approx(0.2)
    with pytest.warns(UserWarning, match='named .yes.*direction=">"'):
        assert auc(WORDS, 1 - PROB.yes) == pytest.approx(0.2)
    with pytest.warns(UserWarning, match=r"named .yes.*label_ordering=\['yes', 'no'\]"):
        assert rocr_area(1 - PROB.yes, WORDS) == pytest.approx(0.2)


@pytest.mark.filterwarnings("error")
def test_a_name_is_doubted_by_the_area_and_not_by_the_medians():
    y, score = ["no"] * 3 + ["yes"] * 3, pd.Series([0.3, 0.4, 0.9, 0.1, 0.5, 0.6], name="no")
    assert auc(y, score) == rocr_area(score, y) == pytest.approx(5 / 9)


@pytest.mark.parametrize(
    ("labels", "scores"),
    [
        (Y, S.to_numpy()[:, None]),
        (Y, pd.DataFrame(S.to_numpy(), S.index)),
        (Y, S.rename(0) * 10),
        (Y == 1, S.rename(0)),
    ],
)
def test_a_columns_number_is_not_taken_for_a_class(labels, scores):
    assert auc(labels, scores) == AREA
    assert rocr_area(scores, labels) == AREA


def test_curves_on_the_same_rows_in_another_order_are_paired():
    straight = roc_test(roc(Y, S), roc(Y, OTHER))
    assert roc_test(roc(Y, S), roc(Y[::-1], OTHER)).statistic == straight.statistic


def test_results_are_numbers_that_survive_pickling_and_changes_to_the_data():
    scores = S.to_numpy().copy()
    curve = roc(Y, scores, ci=True)
    scores[:] = 0
    for each in (curve, pickle.loads(pickle.dumps(curve))):
        assert f"{each.auc:.2f} {each.ci[2]}" == "0.80 1.0"
        assert str(ci_auc(each.auc)) == str(each.ci) == "95% CI: 0.5064-1 (DeLong)"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: roc(WORDS, PROB), r"prob\['yes'\]"),
        (lambda: prediction(PROB, WORDS), r"prob\['yes'\]"),
        (lambda: prediction(PROB.to_numpy(), WORDS), r"prob\[:, 1\]"),
        (lambda: roc(Y, WORDS), "numeric scores"),
        (lambda: prediction(Y, S), "scores come first"),
        (lambda: roc(Y, S[1:]), "10 values"),
        (lambda: roc(Y, S.set_axis(range(30, 41))), "other row labels"),
        (lambda: roc(Y * 0, S), "two classes"),
        (lambda: roc(Y, S.where(Y == 0)), "No case"),
        (lambda: roc(WORDS, S, levels=["No", "yes"]), "'No'"),
        (lambda: roc(WORDS.where(S != 0.9, "yes "), S), "yes "),
        (lambda: roc(Y, S / Y), "infinite"),
        (lambda: prediction(S.where(S != 0.7), Y), "missing in 1 rows"),
        (lambda: roc(Y, S, precent=True), "'percent'"),
        (lambda: coords(roc(Y, S), 90, "specificity"), "from 0 to 1"),
        (lambda: roc_test(roc(Y, S), roc(Y[1:], S[1:]), paired=True), "cannot be paired"),
        (lambda: plot(performance(prediction(S, Y), "auc")), "one number"),
        (lambda: roc(Y, S, smooth=True), "not ported"),
        (lambda: ci_auc(Y, S, method="bootstrap"), "not ported"),
        (lambda: ci_auc(Y, S, partial_auc=(1, 0.8)), "not ported"),
        (lambda: roc_test(roc(Y, S), roc(Y, -S)), "not ported"),
        (lambda: pROC.multiclass_roc(Y, S), "not ported"),
        (lambda: performance(prediction(S, Y), "prbe"), "not ported"),
    ],
)
def test_a_mistake_is_an_error_that_names_it(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_curve_is_drawn_with_its_figures_and_another_can_be_added():
    curve = roc(Y, S, ci=True, plot=True, print_auc=True, print_thres=True, legacy_axes=True)
    plot(roc(Y, OTHER), add=True, col="red")
    ax = plt.gca()
    _, first, second = ax.lines
    assert first.get_xdata().tolist() == curve.specificities.tolist()
    assert second.get_color() == (1, 0, 0, 1)
    assert (ax.xaxis_inverted(), ax.get_xlabel()) == (True, "1 - Specificity")
    shown = [text.get_text() for text in ax.texts]
    assert shown == ["0.325 (0.600, 1.000)", "AUC: 0.800 (0.506\N{EN DASH}1.000)"]


def test_a_coloured_curve_has_its_cutoffs_and_another_can_be_added():
    rates = performance(prediction(S, Y), "tpr", "fpr")
    plot(rates, colorize=True)
    plot(rates, add=True)
    ax, key = plt.gcf().axes
    assert ax.collections[0].get_array().tolist() == sorted(set(S), reverse=True)
    assert ax.lines[0].get_ydata().tolist() == rates.y_values[0].tolist()
    assert (ax.get_xlabel(), key.get_ylabel()) == ("False positive rate", "Cutoff")


def test_turning_over_unnamed_probabilities_is_not_silent():
    with pytest.warns(UserWarning, match="lower for True.*worse than chance"):
        curve = pROC.roc(np.arange(6) > 2, [0.9, 0.8, 0.4, 0.5, 0.2, 0.1], quiet=True)
    assert curve.auc == pytest.approx(8 / 9)
