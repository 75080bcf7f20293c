"""A raster's cells get the predictions that they would get as the rows of a table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pyrandomforest import (
    gbm,
    load_dataset,
    predict,
    randomForest,
    ranger,
    runif,
    set_seed,
    train,
    trainControl,
    tree,
)
from pyrandomforest.sklearn import RandomForestClassifier
from tests.trees.slow import mixed_table

xr = pytest.importorskip("xarray")

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*never out of bag")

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


LAYOUTS = {
    "dataset": lambda bands: bands[list(bands)[::-1]].assign(other=bands["Petal.Width"] * 0),
    "named bands": lambda bands: bands.to_dataarray("band").isel(band=[3, 1, 0, 2]),
    "bands last": lambda bands: bands.to_dataarray().transpose("y", "x", "variable"),
    "numbered bands": numbered,
    "described bands": lambda b: numbered(b)[::-1].assign_attrs(long_name=tuple(b)[::-1]),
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


MODELS = {
    "forest": lambda t: randomForest("y ~ .", t, ntree=30, random_state=1),
    "na_learn": lambda t: randomForest("y ~ .", t, ntree=30, random_state=1, na_action="na_learn"),
    "gbm": lambda t: gbm("y ~ .", "gaussian", t, n_trees=10, random_state=1),
    "tree": lambda t: tree("y ~ .", t),
    "train": lambda t: train("y ~ .", t, ntree=30, trControl=trainControl("none"), random_state=1),
}


@pytest.mark.parametrize("kind", MODELS)
def test_cells_without_data_stay_missing_for_every_model(kind):
    table = mixed_table(150, 1).drop(columns="h")
    model = MODELS[kind](table)
    holes = table.drop(columns="y").astype(float)
    holes.iloc[:20], holes.iloc[30, 1] = np.nan, np.nan
    raster = as_dataset(holes.fillna({"b": -9999, "g": 255}).astype({"b": "int16", "g": "uint8"}))
    raster.b.attrs["_FillValue"], raster.g.attrs["nodata"] = np.int16(-9999), 255
    expected = predict(model, holes.dropna() if kind in ("forest", "train") else holes[20:])
    for each in (raster, raster.chunk(y=1)):
        assert_array_equal(predict(model, each).to_numpy().ravel(), expected.reindex(holes.index))


def test_a_nodata_value_is_matched_in_the_bands_own_precision(rf):
    raster = numbered(as_dataset(X)).astype("float32").assign_attrs(_FillValue=-3.4e38)
    raster[0, 0, 0] = -3.4e38
    assert np.flatnonzero(predict(rf, raster).isnull()).tolist() == [0]


@pytest.mark.parametrize("rows", [X, X.to_numpy()], ids=["named", "unnamed"])
def test_an_estimator_maps_its_classes_and_probabilities(rows):
    model = RandomForestClassifier(30, random_state=1).fit(rows, IRIS.Species)
    raster = numbered(as_dataset(X))
    classes, prob = predict(model, raster), predict(model, raster, type="prob")
    labels = np.array(classes.attrs["classes"])[classes.to_numpy().astype(int).ravel()]
    assert_array_equal(labels, model.predict(rows))
    assert_array_equal(prob.to_numpy().reshape(3, -1).T, model.predict_proba(rows))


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
