"""tree, pruning and cross-validation, where R is no judge. tests/recorded holds R's own numbers."""

import pickle

import numpy as np
import pandas as pd
import pytest

from pyrandomforest import (
    cv_tree,
    factor,
    load_dataset,
    na_fail,
    na_omit,
    ordered,
    predict,
    prune_misclass,
    prune_tree,
    runif,
    set_seed,
    summary,
    tree,
    tree_control,
)

BOSTON, IRIS = load_dataset("Boston"), load_dataset("iris")
CARSEATS = load_dataset("Carseats")


@pytest.fixture(scope="module")
def boston():
    return tree("medv ~ .", BOSTON)


def tied_tree():
    """The left leaf ties between a and b under a root of class b. Row 1, which R reads, is a."""
    return tree("y ~ x", {"x": [0] * 10 + [1] * 10, "y": list("ab" * 5 + "b" * 10)})


def test_a_tie_goes_to_the_parents_class():
    grown = tied_tree()
    assert grown.frame["yprob"].loc[2].tolist() == [0.5, 0.5]
    assert grown.frame["yval"].tolist() == ["b", "b", "b"]
    assert set(predict(grown, type="class")) == {"b"}


def test_after_set_seed_a_tied_prediction_is_drawn():
    set_seed(1)
    assert set(predict(tied_tree(), type="class")[:10]) == {"a", "b"}


@pytest.mark.parametrize("formula", ["y ~ size + other", "y ~ other + size"])
def test_each_predictors_own_orderedness_counts(formula):
    size = np.repeat(["a", "b", "c"], [10, 10, 12])
    table = {"y": (size == "b") + np.arange(32) / 1000}

    def first_cut(own, other):
        grown = tree(formula, table | {"size": own(size), "other": other(["u"] * 32)})
        return grown.frame["splits"]["cutleft"][1]

    assert first_cut(ordered, factor) == ":ab"
    assert first_cut(factor, ordered) == ":ac"


@pytest.mark.parametrize("formula", ["Sales ~ .", "ShelveLoc ~ ."])
def test_whole_weights_are_repeated_rows(formula):
    weights = np.random.default_rng(0).integers(0, 4, 400)
    weighted = tree(formula, CARSEATS, weights, mindev=0.02)
    repeated = tree(formula, CARSEATS, subset=np.repeat(range(400), weights), mindev=0.02)
    pd.testing.assert_frame_equal(weighted.frame, repeated.frame)
    assert weighted.where.equals(predict(weighted, CARSEATS, type="where"))


def test_weights_that_are_shares_draw_a_warning():
    with pytest.warns(UserWarning, match="divide them by their mean"):
        tree("medv ~ .", BOSTON, np.full(506, 1 / 506))


@pytest.mark.parametrize(
    "x",
    [20240101 + np.arange(20), pd.date_range("2024-01-01", periods=20, freq="min")],
    ids=["digits", "minutes"],
)
def test_rounding_a_threshold_does_not_spoil_its_split(x):
    table = {"x": x, "y": ["early"] * 10 + ["late"] * 10}
    grown = tree("y ~ x", table)
    assert predict(grown, table, type="class").tolist() == table["y"]
    assert "x < 20240110.5 " in str(grown) or "x < 2024-01-01 00:09:30 " in str(grown)


def test_neighbouring_doubles_are_told_apart():
    table = {"x": [1.0] * 5 + [np.nextafter(1, 2)] * 5, "y": list("aaaaabbbbb")}
    assert predict(tree("y ~ x", table), table, type="class").tolist() == table["y"]


@pytest.mark.parametrize("count", [30, 70])
def test_every_level_of_a_large_factor_reaches_its_leaf(count):
    codes = np.arange(3 * count) % count
    table = {"x": factor(codes), "y": np.where(codes % 3, "no", "yes")}
    assert predict(tree("y ~ x", table), table, type="class").tolist() == table["y"].tolist()


def test_a_tree_may_be_deeper_than_rs():
    table = {"x": np.arange(150), "y": ["a", "b"] * 75}
    grown = tree("y ~ x", table, minsize=2, mindev=0)
    assert max(grown.frame.index) > 2**64
    assert predict(grown, table, type="class").tolist() == table["y"]


def test_untidy_data_gives_the_same_tree_and_is_left_alone():
    untidy = CARSEATS.astype({"Price": "Int64", "ShelveLoc": str}).set_axis(["row"] * 400)
    before, clean = untidy.copy(), tree("Sales ~ .", CARSEATS)
    grown = tree("Sales ~ .", untidy)
    assert str(grown) == str(clean)
    predicted = predict(grown, untidy.iloc[:, ::-1])
    assert predicted.tolist() == predict(clean, CARSEATS).tolist()
    assert predicted.index.equals(untidy.index)
    assert untidy.equals(before)


def test_dropping_rows_draws_a_warning_unless_asked_for(recwarn):
    hitters = load_dataset("Hitters")
    assert len(tree("Salary ~ .", hitters, na_action=na_omit).where) == 263
    assert not recwarn
    with pytest.warns(UserWarning, match="59 of 322 rows were dropped"):
        tree("Salary ~ .", hitters)
    with pytest.raises(ValueError, match="missing values in 'Salary'"):
        tree("Salary ~ .", hitters, na_action=na_fail)


def test_a_bare_root_can_still_be_used(boston):
    root = prune_tree(boston, best=1)
    assert predict(root, BOSTON).unique() == pytest.approx([BOSTON.medv.mean()])
    assert prune_tree(root).size.tolist() == [1]
    assert "Number of terminal nodes:  1 " in str(summary(root))
    assert cv_tree(root, K=2, random_state=1).size.tolist() == [1]
    assert summary(boston).size == 9


def test_pruning_by_k_gives_the_trees_of_the_sequence(boston):
    sequence = prune_tree(boston)
    for size, dev, k in zip(sequence.size, sequence["dev"], sequence.k, strict=True):
        pruned = prune_tree(boston, k=k)
        assert summary(pruned).size == size
        assert ((predict(pruned) - BOSTON.medv) ** 2).sum() == pytest.approx(dev)


def test_best_above_the_trees_size_gives_the_whole_tree(boston):
    with pytest.warns(UserWarning, match="only 9 leaves"):
        assert str(prune_tree(boston, best=50)) == str(boston)


def test_cv_tree_adds_up_the_held_out_losses(boston):
    folds = np.array(["odd", "even"])[np.arange(506) % 2]
    result, expected = cv_tree(boston, folds), 0
    for held in (folds == "odd", folds == "even"):
        grown, test = tree("medv ~ .", BOSTON[~held]), BOSTON[held]
        misses = [predict(prune_tree(grown, k), test) - test.medv for k in result.k]
        expected += np.square(misses).sum(axis=1)
    np.testing.assert_allclose(result.dev, expected)


def test_random_state_repeats_and_leaves_rs_stream_alone(boston):
    set_seed(1)
    first, again, other = (cv_tree(boston, K=2, random_state=seed).dev for seed in (5, 5, 6))
    assert first.tolist() == again.tolist() != other.tolist()
    assert runif(1)[0] == pytest.approx(0.2655086631)


def test_control_is_the_same_as_its_arguments():
    expected = str(tree("medv ~ .", BOSTON, mincut=40))
    assert str(tree("medv ~ .", BOSTON, control=tree_control(506, 40))) == expected
    assert str(tree("medv ~ .", BOSTON, control={"mincut": 40})) == expected


MANY = {"x": factor(np.arange(90) % 30), "y": factor(np.arange(90) % 4)}
LONG = {"x": ordered(np.arange(1100)), "y": np.arange(1100.0)}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: tree(BOSTON, BOSTON.medv), "takes a formula first"),
        (lambda t: tree("~ .", BOSTON), "needs a response"),
        (lambda t: tree("medv ~ .", BOSTON, split="gini"), "not ported"),
        (lambda t: tree("medv ~ .", BOSTON, x=True), "'x' of tree.. is not ported"),
        (lambda t: tree("medv ~ .", BOSTON, na_action="na.pass"), "not ported"),
        (lambda t: tree("medv ~ .", BOSTON, min_size=3), "Did you mean 'minsize'"),
        (lambda t: tree("medv ~ .", BOSTON, mincut=6, minsize=10), "more than half"),
        (lambda t: tree("medv ~ .", BOSTON, control=tree_control(), mindev=0), "inside control"),
        (lambda t: tree("y ~ x", MANY), "'x' has 30; the limit is 24"),
        (lambda t: tree("y ~ x", LONG), "at most 1,024 levels"),
        (lambda t: predict(t, BOSTON, type="class"), "this tree is a regression"),
        (lambda t: predict(t, BOSTON, type="prob"), "'vector', 'class', 'where'"),
        (lambda t: predict(t, BOSTON, type="tree"), "not ported"),
        (lambda t: predict(t, BOSTON, split=True), "not ported"),
        (lambda t: predict(t, IRIS), "lacks the columns"),
        (lambda t: prune_misclass(t), "needs a classification tree"),
        (lambda t: prune_tree(BOSTON), "must be a tree"),
        (lambda t: prune_tree(t, k=1, best=2), "not both"),
        (lambda t: prune_tree(t, k="small"), "one or more numbers"),
        (lambda t: prune_tree(t, best=[2, 3]), "one size"),
        (lambda t: prune_tree(t, loss=np.eye(2)), "not ported"),
        (lambda t: prune_tree(t, newdata=BOSTON.drop(columns="medv")), "the response 'medv'"),
        (lambda t: cv_tree(t, FUN=len), "FUN must be"),
        (lambda t: cv_tree(t, K=1), "at least 2"),
        (lambda t: cv_tree(t, [1, 2]), "506 rows"),
        (lambda t: cv_tree(t, np.ones(506)), "in one fold"),
    ],
)
def test_wrong_calls_say_what_is_wrong(call, message, boston):
    with pytest.raises((TypeError, ValueError), match=message):
        call(boston)


@pytest.mark.parametrize(
    ("offset", "unit"), [(1.7e9, 1), (-1e12, 1), (0, 1e-4), (1, 1e-9), (0, 1e150)]
)
def test_the_offset_and_unit_of_a_response_change_no_split_and_no_pruning(offset, unit, boston):
    moved = tree("medv ~ .", BOSTON.assign(medv=offset + unit * BOSTON.medv))
    assert moved.where.equals(boston.where)
    np.testing.assert_allclose((predict(moved) - offset) / unit, predict(boston), rtol=1e-4)
    assert prune_tree(moved, best=3).frame.index.tolist() == [1, 2, 4, 5, 3]
    found, expected = (cv_tree(each, K=3, random_state=1) for each in (moved, boston))
    assert found.size.tolist() == list(range(9, 0, -1))
    np.testing.assert_allclose(found.dev / unit / unit, expected.dev, rtol=1e-4)


def test_an_offset_response_is_split_on_levels_as_without_it():
    plain = tree("Sales ~ ShelveLoc + US + Urban", CARSEATS, mindev=0.001)
    moved = tree("I(Sales + 1.7e9) ~ ShelveLoc + US + Urban", CARSEATS, mindev=0.001)
    assert moved.where.equals(plain.where)


@pytest.mark.parametrize(("step", "last"), [(60, 60), (60, 1030), (3600, 1001), (1e-3, 500)])
def test_a_split_on_timestamps_sends_every_training_row_its_own_way(step, last):
    rows = np.arange(20_000)
    table = {"when": 1.7e9 + step * rows, "y": np.where(rows < 20_000 - last, "ok", "fail")}
    assert predict(tree("y ~ when", table), table, type="class").tolist() == table["y"].tolist()


@pytest.mark.parametrize(("offset", "unit"), [(1.7e9, 1), (0, 1e-200), (0, 1e200)])
def test_the_offset_and_unit_of_predictors_change_no_prediction(offset, unit, boston):
    moved = (offset + unit * BOSTON).assign(medv=BOSTON.medv)
    np.testing.assert_array_equal(predict(tree("medv ~ .", moved), moved), predict(boston))


@pytest.mark.parametrize(
    "y", [pd.qcut(BOSTON.medv, 3), (BOSTON.medv > 20).astype(float).astype("category")]
)
def test_predicted_classes_are_the_responses_own(y):
    grown = tree("y ~ rm + lstat", BOSTON.assign(y=y))
    assert (predict(grown, BOSTON, type="class") == y).mean() > 0.7
    assert (grown.y == y).all()


def test_assigning_to_a_result_is_an_error(boston):
    results = {"frame": boston, "dev": prune_tree(boston), "size": summary(boston)}
    for field, result in (results | {"mindev": tree_control()}).items():
        with pytest.raises(AttributeError, match=f"{field} cannot be assigned"):
            setattr(result, field, 1)


def test_the_folds_trees_have_the_trees_own_limits():
    """The figures are those of R's `tree` and `prune.tree`, called for each fold."""
    grown, folds = tree("medv ~ .", BOSTON, mindev=0.001), np.arange(506) % 5
    for each in grown, pickle.loads(pickle.dumps(grown)):
        losses = cv_tree(each, folds, data=BOSTON).dev
        assert (losses[0], losses.min()) == pytest.approx((10162.49948580, 9962.59465373), 1e-11)
    assert cv_tree(prune_tree(grown, best=25), folds).dev[0] == losses[0]


def test_an_older_file_is_cross_validated_only_if_its_limits_were_the_defaults(boston):
    def without_limits(model):
        rebuild, (header, arrays) = model.__reduce__()
        del arrays["control"]
        return pickle.loads(pickle.dumps(rebuild(header | {"version": 2}, arrays)))

    options = {"K": 2, "random_state": 1, "data": BOSTON}
    assert str(cv_tree(without_limits(boston), **options)) == str(cv_tree(boston, **options))
    for limits in {"mindev": 0.1}, {"control": tree_control(mincut=50)}:
        with pytest.raises(ValueError, match="Grow it again"):
            cv_tree(without_limits(tree("medv ~ .", BOSTON, **limits)), **options)


def test_the_remedy_for_an_offset_gives_what_R_does_with_one():
    with pytest.raises(ValueError, match="offset"):
        tree("medv ~ rm + offset(lstat)", BOSTON)
    assert tree("I(medv - lstat) ~ rm", BOSTON).frame.yval[1] == pytest.approx(9.879743083, 1e-10)


@pytest.mark.parametrize("kind", ["vector", "class", "where"])
def test_a_type_in_a_vector_of_one_is_that_type(kind):
    grown = tree("Species ~ .", IRIS)
    assert grown.predict(IRIS, type=[kind]).equals(grown.predict(IRIS, type=kind))


def deviance_by_hand(y, w, classifies):
    if not classifies:
        return (w * (y - np.average(y, weights=w)) ** 2).sum()
    return -2 * (w * np.log(np.bincount(y, w)[y] / w.sum())).sum()


@pytest.mark.parametrize("weights", [[1], [1, 2, 3], [0.7, 1.9, 30.1]])
@pytest.mark.parametrize("classifies", [False, True])
def test_every_split_of_a_deep_tree_is_the_best_of_all(classifies, weights):
    rng = np.random.default_rng(1)
    x = pd.DataFrame({"a": rng.random(500), "b": rng.integers(9, size=500)})
    y = rng.integers(4, size=500) if classifies else rng.normal(size=500)
    w = rng.choice(weights, 500)
    data = x.assign(y=factor(y) if classifies else y)
    grown = tree("y ~ .", data, weights=w, mincut=1, minsize=2, mindev=0)
    frame, leaves = grown.frame, grown.frame.index[grown.where - 1]
    assert len(frame) > 256  # More than one call of the kernel grows.
    for node in frame.index[frame["var"] != "<leaf>"]:
        rows = [bin(leaf).startswith(bin(node)) for leaf in leaves]
        own_y, own_w = y[rows], w[rows]
        least = min(
            sum(deviance_by_hand(own_y[side], own_w[side], classifies) for side in (left, ~left))
            for values in x[rows].to_numpy().T
            for left in values < np.unique(values)[1:, None]
            if min(own_w[left].sum(), own_w[~left].sum()) >= 1
        )
        assert frame["dev"][2 * node] + frame["dev"][2 * node + 1] == pytest.approx(least, abs=1e-9)
