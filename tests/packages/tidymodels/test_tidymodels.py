"""What the cases recorded from R do not show: leaks, files, errors, and our own choices."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyrandomforest as prf
from pyrandomforest import caret, pROC, tidymodels as tm
from pyrandomforest.model.pca import principal_components
from tests.interop.serving import feeds

pytestmark = pytest.mark.filterwarnings("ignore:.*(never out of bag|no training row)")


def table(n_rows=120, seed=1):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({"a": rng.normal(size=n_rows), "k": 2.0 ** rng.integers(0, 5, n_rows)})
    d["t"] = rng.choice(list("ppppqqqrs"), n_rows)
    d["y"] = d.a + np.log(d.k) + (d.t == "q") + rng.normal(size=n_rows)
    d["c"], d["id"] = np.where(d.y > 2.5, "yes", "no"), [f"person {k}" for k in range(n_rows)]
    return d.assign(**{name: d[name].mask(rng.random(n_rows) < 0.1) for name in "akt"})


DATA = table()
NEW = table(30, 2).assign(t=lambda d: d.t.mask(d.index < 5, "unseen"), k=lambda d: d.k - 1)
NUMBERS, CLASSES = tm.rand_forest("regression", trees=9), tm.rand_forest("classification", trees=9)
START = tm.recipe("y ~ a + k + t", DATA)
RECIPES = {
    "none": START,
    "log": START.step_impute_median("k").step_log("k").step_normalize("a", "k"),
    "log, then fill": START.step_log("k", base=2).step_indicate_na("k").step_impute_mean("k"),
    "pooled": START.step_unknown("t").step_other("t", threshold=0.2).step_dummy("t"),
    "novel": START.step_indicate_na("t").step_novel("t").step_impute_mode("t"),
    "numbered": START.step_integer("t", "k"),
    "components": START.step_impute_mean("a", "k").step_pca("a", "k"),
    "unused": START.step_dummy("t").step_rm("a", tm.starts_with("t_")),
    "sampled": tm.recipe("y ~ a + k + t + c", DATA)
    .step_upsample("c")
    .step_center("a")
    .step_rm("c"),
}


@pytest.mark.parametrize("engine", ["ranger", "randomForest"])
@pytest.mark.parametrize("name", RECIPES)
def test_a_workflow_its_file_and_onnx_predict_as_the_forest_does_on_baked_rows(
    name, engine, tmp_path
):
    fit = tm.workflow(RECIPES[name], NUMBERS.set_engine(engine)).fit(DATA, random_state=1)
    baked = fit.extract_recipe().bake(NEW)
    expected = fit.extract_fit_parsnip().predict(baked)[".pred"]
    assert expected.nunique() > 3
    prf.save(fit, tmp_path / "fit.prf", keep_rows=False)
    for each in fit, prf.load(tmp_path / "fit.prf"), pickle.loads(pickle.dumps(fit)):
        assert_array_equal(each.predict(NEW)[".pred"], expected)
    prf.to_onnx(fit, path := str(tmp_path / "fit.onnx"))
    session = pytest.importorskip("onnxruntime").InferenceSession(path)
    assert_allclose(session.run(["predicted"], feeds(session, NEW))[0], expected, rtol=1e-12)


def test_a_loaded_workflow_fits_again_and_grows():
    fit = tm.workflow(RECIPES["sampled"], NUMBERS).fit(DATA, random_state=1)
    loaded = pickle.loads(pickle.dumps(fit))
    assert loaded.fit(DATA, random_state=1).predict(NEW).equals(fit.predict(NEW))
    assert prf.grow(loaded, 3, data=DATA).predict(NEW).equals(prf.grow(fit, 3).predict(NEW))


def test_a_file_holds_no_identifier():
    start = tm.recipe("y ~ a + id", DATA)
    for steps in start.update_role("id", new_role="id"), start.step_novel("id").step_rm("id"):
        assert b"person" not in pickle.dumps(tm.workflow(steps, NUMBERS).fit(DATA))
    assert start.update_role("id", new_role="id").prep().bake(NEW).id.equals(NEW.id)


def test_no_step_sees_the_held_out_rows():
    def held_out(data):
        flow = tm.workflow(START.step_impute_mean("a").step_normalize("a"), NUMBERS)
        folds = tm.vfold_cv(data, 2, random_state=1)
        found = flow.fit_resamples(folds, control=tm.control_resamples(True), random_state=1)
        return found.collect_predictions().query("id == 'Fold1'").set_index(".row")[".pred"]

    before = held_out(DATA)
    after = held_out(DATA.assign(a=DATA.a.mask(DATA.index == before.index[0], 1e6)))
    assert_array_equal(after[1:], before[1:])


def test_upsampled_noise_shows_no_skill():
    noise = table(400).assign(c=np.where(np.random.default_rng(5).random(400) < 0.2, "yes", "no"))
    flow = tm.workflow(tm.recipe("c ~ a + k", noise).step_upsample("c", seed=1), CLASSES)
    found = flow.fit_resamples(tm.vfold_cv(noise, 3, random_state=1), random_state=1)
    assert abs(found.show_best("roc_auc")["mean"].item() - 0.5) < 0.1
    assert np.isnan(flow.fit(noise).extract_fit_engine().prediction_error)


def test_sampling_draws_the_rows_that_themis_draws():
    d = pd.DataFrame({"x": range(1, 10), "g": pd.Categorical([*"babbbcbab"], [*"bac"])})
    prf.set_seed(1)
    assert tm.recipe("g ~ .", d).step_downsample("g").prep().juice().x.tolist() == [4, 8, 6]
    prf.set_seed(1)
    drawn = tm.recipe("g ~ .", d).step_upsample("g").prep()
    assert drawn.juice().x.tolist() == [1, 3, 4, 5, 7, 9, *[8] * 6, *[6] * 6]
    assert drawn.bake(d).x.tolist() == d.x.tolist()


@pytest.mark.parametrize("seed", [1, None])
def test_a_search_does_not_depend_on_the_threads(seed):
    def search(n_jobs):
        prf.set_seed(seed)
        how = {"n_jobs": n_jobs, "random_state": None if seed else 1}
        model = CLASSES.set_args(mtry=tm.tune(), min_n=tm.tune())
        folds = tm.bootstraps(DATA.dropna(), 3, random_state=1)
        return tm.tune_grid(model, "c ~ a + k + t", folds, grid=4, **how).collect_metrics()

    assert (found := search(1)).equals(search(2))
    assert sorted(set(found.min_n)) == [2, 14, 27, 40]
    assert set(found.mtry) == {1, 2, 3}


@pytest.mark.parametrize("skip", [False, True])
def test_a_changed_outcome_is_judged_on_the_scale_of_the_predictions(skip):
    split = tm.initial_split(DATA.assign(y=np.exp(DATA.y)), random_state=1)
    last = tm.workflow(START.step_log("y", skip=skip), NUMBERS).last_fit(split, random_state=1)
    assert_allclose(last.collect_predictions().y, np.log(split.testing().y))


def test_a_class_that_a_resample_lacks_has_the_probability_0():
    rare = DATA.assign(c=DATA.c.mask(DATA.index == 0, "rare"))
    model = CLASSES.set_engine("ranger", class_weights=[1, 5, 1])
    found = model.fit_resamples("c ~ a", tm.vfold_cv(rare, 3), control=tm.control_grid(True))
    assert found.collect_predictions().set_index(".row").loc[0, ".pred_rare"] == 0


def test_principal_components_are_those_of_the_singular_vectors():
    x = np.random.default_rng(1).normal(size=(7, 40)) * np.arange(1, 8)[:, None]
    (shares, loadings), (vectors, values, _) = principal_components(x), np.linalg.svd(x)
    assert_allclose(abs(loadings), abs(vectors), atol=1e-12)
    assert_allclose(shares, np.cumsum(values**2) / np.sum(values**2))
    assert (loadings.max(axis=0) > -loadings.min(axis=0)).all()


def test_train_s_components_are_learned_once_and_stored():
    iris, how = prf.load_dataset("iris"), {"ntree": 9, "tuneGrid": [1]}
    fit = caret.train(
        "Species ~ .", iris, preProcess="pca", trControl=caret.trainControl("cv", 2), **how
    )
    expected = fit.finalModel.predict(fit.preProcess.predict(iris), "prob")
    assert pickle.loads(pickle.dumps(fit)).predict(iris, "prob").equals(expected)


def test_the_pictures_show_the_figures():
    import matplotlib.pyplot as plt

    model = NUMBERS.set_engine("ranger", importance="impurity").set_args(min_n=tm.tune())
    found = model.tune_grid(START, tm.vfold_cv(DATA, 2), grid=3)
    means = tm.autoplot(found, metric="rmse")["mean"]
    assert_array_equal(plt.gca().lines[0].get_ydata(), means)
    shown = tm.vip(model.set_args(min_n=5).fit("y ~ a + k", DATA))
    assert [bar.get_width() for bar in plt.gca().patches] == shown.Importance.tolist()
    curve = tm.autoplot(tm.roc_curve(DATA.groupby("t"), "c", "a", event_level="second"))
    assert len(plt.gca().lines) == 1 + curve.t.nunique()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: START.step_smote("c"), "step_smote.* not ported"),
        (lambda: tm.boost_tree(), "'boost_tree' is not ported"),
        (lambda: START.step_log("k", signed=True), "'signed' of step_log"),
        (lambda: START.step_log("a").prep(), r"step_log\(\): Not all values of 'a'"),
        (lambda: START.step_dummy("a").prep(), "takes factors or text, which 'a'"),
        (lambda: START.step_rm("kk").prep(), "no column 'kk'. Did you mean 'k'"),
        (lambda: START.step_center("a", skip=True).prep(), "other values of 'a'"),
        (lambda: tm.workflow(START.step_indicate_na("y"), NUMBERS).fit(DATA), "predict itself"),
        (lambda: tm.workflow(START, CLASSES).fit(DATA), r'set_mode\("regression"\)'),
        (lambda: NUMBERS.set_args(mtry=tm.tune()).fit("y ~ a", DATA), "'mtry' is still tune"),
        (lambda: NUMBERS.set_engine("ranger", num_trees=5), "as trees"),
        (lambda: tm.recipe("log(y) ~ a", DATA), "only names columns"),
        (lambda: tm.roc_auc({"c": ["a", "b"], ".pred_b": [0, 1]}, "c", ".pred_b"), "'.pred_a'"),
        (lambda: tm.grid_regular(tm.mtry()), "finalize"),
    ],
)
def test_an_error_names_its_cause(call, message):
    with pytest.raises((AttributeError, TypeError, ValueError), match=message):
        call()


def test_a_grid_for_a_step_is_read_as_one_for_a_model_is():
    flow = tm.workflow(START.step_nzv("k", freq_cut=tm.tune()), NUMBERS)
    folds = tm.vfold_cv(DATA, 2, random_state=1)
    dotted, plain = (
        flow.tune_grid(folds, grid={name: [5, 20]}, random_state=1).collect_metrics()
        for name in ("freq.cut", "freq_cut")
    )
    pd.testing.assert_frame_equal(dotted, plain)
    with pytest.raises(ValueError, match="just the columns 'freq_cut'"):
        flow.tune_grid(folds, grid={"cut": [5, 20]})


def test_a_range_runs_through_a_column_of_another_role():
    steps = tm.recipe("y ~ a + id + k", DATA).update_role("id", new_role="id").step_rm("a:id")
    assert steps.prep().juice().columns.tolist() == ["k", "y"]


def test_a_filled_outcome_is_not_taken_for_the_truth():
    split = tm.initial_split(DATA.assign(y=DATA.y.mask(DATA.index % 3 == 0)), random_state=1)
    last = pickle.loads(pickle.dumps(NUMBERS.last_fit(START.step_impute_mean("y"), split)))
    assert_array_equal(last.collect_predictions().y, split.testing().y)


def test_random_state_fixes_the_sampled_rows():
    def fit():
        steps = tm.recipe("c ~ a", DATA).step_downsample("c")
        return tm.workflow(steps, CLASSES).fit(DATA, random_state=1).predict(NEW, "prob")

    assert fit().equals(fit())


def test_a_metric_of_groups_is_that_of_each():
    found = tm.rmse(data=DATA.groupby(DATA.c), truth="y", estimate="k")
    expected = ((DATA.y - DATA.k) ** 2).groupby(DATA.c).mean() ** 0.5
    assert_allclose(found.set_index("c")[".estimate"][expected.index], expected)


def test_text_may_be_sparse_or_have_many_labels_if_a_step_encodes_it():
    d = DATA.assign(t=["only", *[None] * 119], id=[f"site {k % 70}" for k in range(120)])
    steps = tm.recipe("y ~ t + id", d).step_unknown("t").step_dummy("t", "id")
    assert (NUMBERS.fit_resamples(steps, tm.vfold_cv(d, 3)).collect_metrics().n == 3).all()


def test_a_truth_in_text_takes_the_order_of_the_model_s_classes():
    fit = CLASSES.fit("c ~ a", DATA.assign(c=pd.Categorical(DATA.c, ["yes", "no"])))
    scored = fit.augment(NEW)
    expected = pROC.auc(pROC.roc(NEW.c, scored[".pred_yes"], quiet=True))
    assert tm.roc_auc(scored, "c", ".pred_yes")[".estimate"].item() == pytest.approx(expected)
