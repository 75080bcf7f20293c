"""A raster's cells get the predictions that they would get as the rows of a table."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pyrandomforest import (
    gbm,
    load,
    load_dataset,
    predict,
    randomForest,
    ranger,
    runif,
    save,
    set_seed,
    train,
    trainControl,
    tree,
)
from pyrandomforest.sklearn import RandomForestClassifier, RandomForestRegressor
from tests.trees.reference import mixed_table

xr = pytest.importorskip("xarray")

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "ignore:.*never out of bag", "ignore:Scales differ across bands"
)

IRIS = load_dataset("iris")
X = IRIS.drop(columns="Species")
GRID = {"y": np.arange(10.0)[::-1], "x": np.arange(15.0) + 100}


def as_dataset(table, shape=(10, 15)):
    bands = {name: (("y", "x"), table[name].to_numpy().reshape(shape).copy()) for name in table}
    return xr.Dataset(bands, GRID if shape == (10, 15) else None)


@pytest.fixture(scope="module")
def rf():
    return randomForest("Species ~ .", IRIS, ntree=30, random_state=1)


def numbered(bands):
    return bands.to_dataarray("band").assign_coords(band=np.arange(len(bands)) + 1)


def described(bands):
    """Return the bands as rioxarray reads a file that names them."""
    return numbered(bands).assign_attrs(long_name=tuple(bands))


def with_spare(bands):
    return bands.assign(spare=bands["Petal.Width"] * 0)[["spare", *bands]]


LAYOUTS = {
    "dataset": lambda bands: bands[list(bands)[::-1]].assign(other=bands["Petal.Width"] * 0),
    "named bands": lambda bands: bands.to_dataarray("band").isel(band=[3, 1, 0, 2]),
    "bands last": lambda bands: bands.to_dataarray().transpose("y", "x", "variable"),
    "numbered bands": numbered,
    "described bands": lambda bands: described(bands[list(bands)[::-1]]),
    "described, reordered": lambda bands: described(bands).sel(band=[2, 4, 1, 3]),
    "described, selected": lambda bands: described(with_spare(bands)).sel(band=[5, 4, 3, 2]),
    "described, split": lambda bands: described(bands).sel(band=[2, 4, 1, 3]).to_dataset("band"),
    "described, no numbers": lambda bands: described(bands[list(bands)[::-1]]).drop_vars("band"),
    "described wavelengths": lambda bands: described(bands[list(bands)[::-1]]).assign_coords(
        band=[0.48, 0.56, 0.65, 0.86]
    ),
    "one variable": lambda bands: numbered(bands).to_dataset(name="band_data"),
    "one file each": lambda bands: bands.expand_dims(band=[1]),
    "transposed band": lambda bands: bands.assign({"Petal.Width": bands["Petal.Width"].T}),
    "tiles": lambda bands: numbered(bands).chunk(band=1, y=4, x=7),
    "unlike tiles": lambda bands: bands.assign({"Petal.Width": bands["Petal.Width"].chunk(x=4)}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_tables_predictions_on_the_grid(rf, layout):
    raster = LAYOUTS[layout](as_dataset(X))
    classes, prob = predict(rf, raster), rf.predict(raster, "prob")
    assert (classes.dims, prob.dims) == (("y", "x"), ("class", "y", "x"))
    assert classes.coords.equals(as_dataset(X).coords)
    assert classes.attrs["classes"] == prob["class"].to_numpy().tolist() == rf.classes
    assert_array_equal(classes.to_numpy().ravel(), predict(rf, X).cat.codes)
    assert_array_equal(prob.to_numpy().reshape(3, -1).T, predict(rf, X, "prob"))


UNFITTING_NAMES = {
    "joined files": lambda b: xr.concat([described(b[[name]]) for name in list(b)[::-1]], "band"),
    "joined stacks": lambda b: xr.concat([described(b)[:2], described(b)[:2]], "band"),
    "renumbered": lambda b: described(with_spare(b))[1:].assign_coords(band=[10, 20, 30, 40]),
    "numbers reversed": lambda b: described(b).assign_coords(band=[40, 30, 20, 10]),
}


@pytest.mark.parametrize("layout", UNFITTING_NAMES)
def test_names_that_do_not_fit_never_give_way_to_positions(rf, layout):
    with pytest.raises(ValueError, match="names do not fit the bands"):
        predict(rf, UNFITTING_NAMES[layout](as_dataset(X)))


def test_one_selected_band_keeps_its_own_name():
    model = tree("Sepal.Length ~ Petal.Length", IRIS)
    stack = described(as_dataset(X))
    for band in (stack.sel(band=3), stack.sel(band=[3]), stack.sel(band=3).to_dataset(name="data")):
        assert_array_equal(predict(model, band).to_numpy().ravel(), predict(model, X))
    with pytest.raises(ValueError, match=r"lacks the column 'Petal\.Length'"):
        predict(model, stack.sel(band=1))


ARRANGEMENTS = {
    "as read": lambda stack: stack,
    "reordered": lambda stack: stack.sel(band=[3, 1, 4, 2]),
    "labelled": lambda stack: stack.assign_coords(band=list(X)).isel(band=[2, 0, 3, 1]),
    "split": lambda stack: stack.assign_coords(band=list(X)).to_dataset("band"),
    "split by number": lambda stack: stack.sel(band=[3, 1, 4, 2]).to_dataset("band"),
    "one variable": lambda stack: stack.to_dataset(name="band_data"),
    "picked": lambda s: xr.Dataset({n: s.isel(band=k, drop=True) for k, n in enumerate(X)}),
    "tiles": lambda stack: stack.chunk(band=1, y=5),
}
PACKINGS = [
    {"scale_factor": 0.5, "add_offset": -3.0, "_FillValue": -9999},
    {"scales": (0.5, 0.25, 2.0, 1.0), "offsets": (1, -2, 0, 3), "nodatavals": (-1, -2, -3, -4)},
    {"scale_factor": (0.5, 0.25, 2.0, 1.0), "add_offset": 2.0, "nodatavals": (-9999,) * 4},
]


@pytest.mark.parametrize("attrs", PACKINGS)
@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_each_band_is_unpacked_by_its_own_scale_offset_and_mark(rf, arrangement, attrs):
    scale = np.array(attrs.get("scales", attrs.get("scale_factor", 1)))
    offset = np.array(attrs.get("offsets", attrs.get("add_offset")))
    stored = ((X - offset) / scale).round().astype(int)
    stored.iloc[:4] = np.diag(np.broadcast_to(attrs.get("nodatavals", -9999), 4))
    expected = predict(rf, (stored * scale + offset)[4:], "prob").reindex(X.index)
    if "scales" in attrs:  # The last band has real values that are the marks of other bands.
        assert stored["Petal.Width"][4:].isin([-1, -2, -3]).any()
    raster = ARRANGEMENTS[arrangement](described(as_dataset(stored)).assign_attrs(attrs))
    assert_array_equal(predict(rf, raster, "prob").to_numpy().reshape(3, -1).T, expected)


def test_attributes_may_hold_their_numbers_as_text(rf):
    raster = numbered(as_dataset(X * 4)).assign_attrs(scale_factor="0.25", nodatavals=(None,) * 4)
    raster[0, 0, 0], raster.attrs["nodata"] = -9999, "-9999"
    expected = predict(rf, X[1:]).cat.codes.reindex(X.index)
    assert_array_equal(predict(rf, raster).to_numpy().ravel(), expected)


def test_a_band_that_is_already_unpacked_ignores_its_datasets_scale(rf):
    raster = as_dataset(X * [4, 4, 1, 1]).assign_attrs(scale_factor=0.25)
    raster["Petal.Length"].encoding["scale_factor"] = 0.25
    raster["Petal.Width"].attrs["scale_factor"] = 1.0
    assert predict(rf, raster, "prob").equals(predict(rf, as_dataset(X), "prob"))


def test_a_scale_that_may_be_another_bands_is_refused(rf):
    bands = as_dataset(X)
    with pytest.raises(ValueError, match=r"'scales'.*which is for the band 'Sepal\.Length'"):
        predict(rf, bands.to_dataarray("band").assign_attrs(scales=(1, 2, 3, 4)))
    files = [described(bands[[name]]).assign_attrs(scale_factor=2.0) for name in X]
    joined = xr.concat(files, "band")
    for raster in (joined.assign_coords(band=list(X)), joined.drop_attrs().assign_attrs(scales=2)):
        with pytest.raises(ValueError, match="only the first file's scale"):
            predict(rf, raster)


@pytest.mark.parametrize(
    ("labels", "values"),
    [
        ([42, 11, 21], [42, 11, 21]),
        (["42", "11", "21"], [42, 11, 21]),
        ([0.1, 2**24 + 1, -5], [0.1, 2**24 + 1, -5]),
        (["1", "01", "2"], [1, 0, 2]),
        (["11", "water", "21"], [0, 2, 1]),
    ],
)
def test_a_map_holds_the_classes_own_numbers_or_else_their_positions(labels, values):
    model = randomForest(X, pd.Categorical(np.repeat(labels, 50)), ntree=30, random_state=1)
    expected = list(map(dict(zip(labels, values, strict=True)).get, predict(model, X)))
    for raster in (as_dataset(X), as_dataset(X).chunk(y=5)):
        result = predict(model, raster)
        assert result.to_numpy().ravel().tolist() == expected
        assert result.attrs.get("classes") == (sorted(labels) if 0 in values else None)


def test_every_classifier_maps_numeric_classes_alike():
    table = X.assign(y=np.repeat([11, 21, 42], 50))
    for model, options in [
        (RandomForestClassifier(30, random_state=1).fit(X, table.y), {}),
        (ranger("y ~ .", table, num_trees=30, classification=True, seed=1), {}),
        (tree("factor(y) ~ .", table), {"type": "class"}),
    ]:
        cells = predict(model, as_dataset(X), **options).to_numpy().ravel()
        assert cells[[0, 60, 120]].tolist() == [11, 21, 42]


SMALL = {"ntree": 30, "random_state": 1}
MODELS = {
    "na_omit": lambda t: randomForest("y ~ .", t, na_action="na_omit", **SMALL),
    "na_learn": lambda t: randomForest("y ~ .", t, na_action="na_learn", **SMALL),
    "na_roughfix": lambda t: randomForest("y ~ .", t, na_action="na_roughfix", **SMALL),
    "ranger": lambda t: ranger("y ~ .", t, num_trees=30, seed=1),
    "estimator": lambda t: RandomForestRegressor(**SMALL).fit(t.drop(columns="y"), t.y),
    "gbm": lambda t: gbm("y ~ .", "gaussian", t, n_trees=10, random_state=1),
    "tree": lambda t: tree("y ~ .", t, na_action="na_roughfix"),
    "train": lambda t: train(
        "y ~ .", t, trControl=trainControl("none"), na_action="na_roughfix", **SMALL
    ),
}


@pytest.mark.parametrize("complete", [True, False])
@pytest.mark.parametrize("kind", MODELS)
def test_a_cell_that_lacks_a_band_is_predicted_only_if_training_rows_did(kind, complete, tmp_path):
    table = mixed_table(150, 1).drop(columns="h")
    model = MODELS[kind](table if complete else table.assign(a=table.a.mask(table.index < 9)))
    holes = table.drop(columns="y").astype(float)
    holes.iloc[:20], holes.iloc[30, 1] = np.nan, np.nan
    raster = as_dataset(holes.fillna({"b": -9999, "g": 255}).astype({"b": "int16", "g": "uint8"}))
    raster.b.attrs["_FillValue"], raster.g.attrs["nodata"] = np.int16(-9999), 255
    rows = holes.dropna() if complete or kind == "na_omit" else holes[20:]
    predicted = predict(model, rows).predictions if kind == "ranger" else predict(model, rows)
    expected = pd.Series(predicted, rows.index).reindex(holes.index)
    assert expected.count() == len(rows)
    assert_array_equal(predict(model, raster).to_numpy().ravel(), expected)
    save(model, tmp_path / "model")
    lazy = predict(load(tmp_path / "model"), raster.chunk(y=1))
    assert_array_equal(lazy.to_numpy().ravel(), expected)


def test_a_nodata_value_is_matched_in_the_bands_own_precision(rf):
    raster = numbered(as_dataset(X)).astype("float32").assign_attrs(_FillValue=-3.4e38)
    raster[0, 0, 0] = -3.4e38
    assert np.flatnonzero(predict(rf, raster).isnull()).tolist() == [0]


@pytest.mark.parametrize("rows", [X, X.to_numpy()], ids=["named", "unnamed"])
def test_an_estimator_maps_its_classes_and_probabilities(rows):
    model = RandomForestClassifier(30, random_state=1).fit(rows, IRIS.Species)
    raster = numbered(as_dataset(X))
    classes, prob = predict(model, raster, "class"), predict(model, raster, type="prob")
    labels = np.array(classes.attrs["classes"])[classes.to_numpy().astype(int).ravel()]
    assert_array_equal(labels, model.predict(rows))
    assert_array_equal(prob.to_numpy().reshape(3, -1).T, model.predict_proba(rows))


def test_an_estimator_maps_its_quantiles_even_in_another_process():
    rows, y = X.iloc[:, 1:], X.iloc[:, 0]
    model = RandomForestRegressor(30, random_state=1).fit(rows, y)
    lazy = predict(model, as_dataset(rows).chunk(y=5), type="quantiles", quantiles=[0.2, 0.8])
    cells = pickle.loads(pickle.dumps(lazy)).to_numpy()
    assert_array_equal(cells.reshape(2, -1).T, model.predict_quantiles(rows, [0.2, 0.8]))


def test_a_band_without_time_serves_every_time(rf):
    raster = as_dataset(X)
    raster["Petal.Width"] = raster["Petal.Width"] * xr.DataArray([1, 2], {"time": [2020, 2021]})
    later = predict(rf, raster).sel(time=2021).to_numpy().ravel()
    assert_array_equal(later, predict(rf, X * [1, 1, 1, 2]).cat.codes)


def test_tiles_are_read_only_when_asked_for(rf):
    def read(tile):
        sizes.append(tile.size)
        return tile

    sizes, raster = [], numbered(as_dataset(X)).chunk(y=5, x=5)
    raster = raster.copy(data=raster.data.map_blocks(read, meta=raster.data._meta))
    result = predict(rf, raster)
    assert (result.chunks, sizes) == (((5, 5), (5, 5, 5)), [])
    result[:5, :5].compute(scheduler="synchronous")
    assert sizes == [100]


def test_a_lazy_map_keeps_the_fit_and_the_arguments_that_it_was_given(rf):
    raster, model = as_dataset(X), RandomForestClassifier(**SMALL)
    expected, lazy = [], []
    for species in IRIS.Species.unique():
        model.fit(X, IRIS.Species == species)
        expected.append(model.predict(X))
        lazy.append(predict(model, raster.chunk(y=5)))
    assert_array_equal([each.to_numpy().ravel() for each in lazy], expected)
    assert model.n_jobs is None

    cutoff = [0.01, 0.01, 0.98]
    now, later = predict(rf, raster, cutoff=cutoff), predict(rf, raster.chunk(), cutoff=cutoff)
    cutoff.reverse()
    assert later.equals(now)


def test_tiles_give_ties_to_the_first_class_even_after_set_seed():
    set_seed(1)
    with pytest.warns(UserWarning, match="never out of bag"):
        tied = randomForest("Species ~ .", IRIS, ntree=2)
    rows = pd.DataFrame(np.random.default_rng(1).uniform(0, 7, (150, 4)), columns=X.columns)
    lazy = predict(tied, as_dataset(rows).chunk(y=3)).to_numpy().ravel()
    drawn = predict(tied, as_dataset(rows)).to_numpy().ravel()
    assert_array_equal(lazy, predict(tied, rows, "prob").to_numpy().argmax(axis=1))
    assert (drawn != lazy).any()


def test_ranger_maps_its_quantiles_and_errors_without_moving_Rs_stream():
    table = mixed_table(150, 1)
    fit = ranger("y ~ a + b", table, num_trees=30, quantreg=True, keep_inbag=True, seed=1)
    raster, jack = as_dataset(table[["a", "b"]]).chunk(y=4), {"type": "se", "se_method": "jack"}
    set_seed(1)
    quantiles = predict(fit, data=raster, type="quantiles").to_numpy()
    errors = predict(fit, raster, **jack).sel(layer="se").to_numpy()
    assert runif(1) == pytest.approx(0.2655087)
    expected = predict(fit, table, type="quantiles").predictions
    assert_array_equal(quantiles.reshape(3, -1).T, expected)
    assert errors.ravel() == pytest.approx(predict(fit, table, **jack).se.to_numpy())


@pytest.mark.parametrize("what", [np.mean, lambda values: [values.min(), values.max()]])
def test_a_summary_of_the_quantiles_has_a_layer_for_each_value(what):
    table = mixed_table(150, 1)
    fit = ranger("y ~ a + b", table, num_trees=30, quantreg=True, seed=1)
    expected = predict(fit, table, type="quantiles", what=what).predictions
    for raster in (as_dataset(table[["a", "b"]]), as_dataset(table[["a", "b"]]).chunk(y=4)):
        result = predict(fit, raster, type="quantiles", what=what)
        assert_array_equal(result.to_numpy().reshape(-1, 150).T, expected)
    with pytest.raises(ValueError, match="would have no layers"):
        predict(fit, raster, type="quantiles", what=lambda values: [])


def test_faults_are_named_before_any_tile_is_read(rf):
    raster = as_dataset(X).chunk()
    with pytest.raises(ValueError, match=r"lacks the column 'Petal\.Width'"):
        predict(rf, raster.drop_vars("Petal.Width"))
    with pytest.raises(ValueError, match="has 3 columns, but the model has 4"):
        predict(rf, numbered(raster)[:3])
    with pytest.raises(ValueError, match="none is called 'band'"):
        predict(rf, raster.to_dataarray("layer"))
    with pytest.raises(ValueError, match="nodes is for a table"):
        predict(rf, raster, nodes=True)
    with pytest.raises(TypeError, match="no argument 'cutof'"):
        predict(rf, raster, cutof=[0.2, 0.3, 0.5])


@pytest.mark.parametrize("options", [{}, {"masked": True}, {"band_as_variable": True}])
def test_a_geotiff_keeps_its_place_on_earth(rf, options, tmp_path):
    rioxarray = pytest.importorskip("rioxarray")
    bands = as_dataset(X.mask(X.index.to_series() == 7, -1.0, axis=0))
    bands = bands.assign({name: bands[name].rio.write_nodata(-1.0) for name in X})
    bands = bands.rio.write_crs(32633)
    bands[list(X)[::-1]].rio.to_raster(tmp_path / "bands.tif")
    with rioxarray.open_rasterio(tmp_path / "bands.tif", **options) as raster:
        predict(rf, raster, type="prob").rio.to_raster(tmp_path / "map.tif")
    with rioxarray.open_rasterio(tmp_path / "map.tif") as written:
        assert (written.rio.crs, written.rio.transform()) == (bands.rio.crs, bands.rio.transform())
        expected = predict(rf, X, "prob").drop(7).reindex(X.index)
        assert_array_equal(written.to_numpy().reshape(3, -1).T, expected)
        assert np.isnan(written.rio.nodata)


@pytest.mark.parametrize("scales", [(0.25,) * 4, (0.25, 0.5, 0.125, 1.0)])
@pytest.mark.parametrize(
    "options",
    [{}, {"masked": True}, {"mask_and_scale": True}, {"band_as_variable": True}, {"chunks": 5}],
)
def test_a_packed_geotiff_becomes_a_file_of_class_numbers(scales, options, tmp_path):
    rioxarray = pytest.importorskip("rioxarray")
    model = randomForest(X, pd.Categorical(np.repeat([11, 21, 42], 50)), **SMALL)
    stored = ((X - 1) / list(scales)).round().astype("int16")
    stored.iloc[7, 2] = -9999
    packed = described(as_dataset(stored)).assign_attrs(scales=scales, offsets=(1.0,) * 4)
    packed.rio.write_nodata(-9999).rio.write_crs(32633).rio.to_raster(tmp_path / "bands.tif")
    expected = predict(model, (stored * list(scales) + 1).drop(7)).astype(float).reindex(X.index)
    with rioxarray.open_rasterio(tmp_path / "bands.tif", **options) as raster:
        mixed = raster if "band_as_variable" in options else raster.sel(band=[3, 1, 4, 2])
        for each in [mixed] if mixed is raster else [mixed, mixed.to_dataset("band")]:
            predict(model, each).rio.to_raster(tmp_path / "map.tif")
            with rioxarray.open_rasterio(tmp_path / "map.tif") as written:
                assert_array_equal(written.to_numpy().ravel(), expected)
                assert (written.rio.crs.to_epsg(), written.dtype) == (32633, "float32")
                assert np.isnan(written.rio.nodata)


def test_joined_files_that_may_have_lost_a_mark_for_no_data_are_refused():
    files = [
        xr.DataArray([[[0.5]]], {"band": [1]}, ("band", "y", "x"), attrs={"long_name": name})
        for name in ("a", "b")
    ]
    files[0].attrs["_FillValue"] = 255
    rf = randomForest(pd.DataFrame({"a": range(9), "b": range(9)}), np.arange(9.0) ** 2, ntree=30)
    joined = xr.concat(files, "band")
    for raster in joined, joined.assign_coords(band=["a", "b"]):
        with pytest.raises(ValueError, match="Put the files in a Dataset"):
            predict(rf, raster)
