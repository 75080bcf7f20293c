"""ranger's standard errors, against the formulas of Wager, Hastie and Efron (2014)."""

import functools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.stats import norm

from pyrandomforest import load_dataset, ranger, sample, set_seed
from pyrandomforest.packages.ranger.standard_errors import Jackknife, calibrated

pytestmark = pytest.mark.filterwarnings("ignore:.*(never out of bag|are not calibrated)")

CARSEATS = load_dataset("Carseats")
TRAIN, NEW = CARSEATS[:140], CARSEATS[140:]
KINDS = ["regression", "probability"]


@functools.cache
def fitted(kind, replace=True, num_trees=61, **settings):
    formula = "Sales ~ ." if kind == "regression" else "ShelveLoc ~ ."
    settings |= {"probability": kind == "probability", "replace": replace, "keep_inbag": True}
    return ranger(formula, TRAIN, num_trees, seed=1, **settings)


def by_tree(fit, new):
    """Return the trees' predictions, `(n_rows, n_outputs, n_trees)`."""
    each = np.asarray(fit.predict(new, predict_all=True).predictions)
    return each.reshape(len(new), -1, fit.num_trees)


def bags_of(fit):
    """Return the counts, `(n_trees, n_rows)`. Like ranger, skip a row that is in every bag."""
    bags = np.asarray(fit.inbag_counts)
    return bags[:, (bags == 0).any(axis=0)]


def jackknife_sum(trees, bags):
    n = bags.shape[1]
    return (n - 1) / n * sum((trees[row == 0].mean() - trees.mean()) ** 2 for row in bags.T)


def jackknife(trees, bags):
    n_trees, n = bags.shape
    return jackknife_sum(trees, bags) - (math.e - 1) * n / n_trees * trees.var()


def infinitesimal(trees, bags, replace):
    covariances = ((bags - bags.mean(axis=0)) * (trees - trees.mean())[:, None]).mean(axis=0)
    variance = (covariances**2).sum() - bags.var(axis=0).sum() * trees.var() / len(trees)
    return variance if replace else variance / (1 - bags.mean()) ** 2


def posterior_means(estimates, noise):
    """Efron's g-modelling: a log-quadratic prior with a tenth of it flat, and normal noise."""
    unit = estimates.std()
    grid = np.linspace(0, estimates.max() + 2 * unit, 1000)

    def joint(points, coefficients):
        exponent = np.polyval([*coefficients, 0], grid / unit)
        smooth = np.exp(exponent - exponent.max())
        return norm.pdf(points[:, None], grid, noise) * (0.9 * smooth / smooth.sum() + 0.1 / 1000)

    def cost(coefficients):
        return -np.log(joint(estimates, coefficients).sum(axis=1)).sum()

    best = minimize(cost, [-0.1, -1.0], method="Nelder-Mead").x
    quartiles = np.quantile(estimates, [0, 0.25, 0.5, 0.75, 1])
    posterior = joint(quartiles, best)
    return np.interp(estimates, quartiles, posterior @ grid / posterior.sum(axis=1))


def squared_errors(fit, new, **options):
    return np.asarray(fit.predict(new, type="se", **options).se).reshape(len(new), -1) ** 2


@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize(("n_rows", "n_trees"), [(15, 61), (120, 61), (15, 5)])
def test_jack_is_the_jackknife_after_bootstrap(replace, n_rows, n_trees):
    fit, new = fitted("regression", replace), NEW[:n_rows]
    bags = np.asarray(fit.inbag_counts)[:n_trees]
    bags = bags[:, (bags == 0).any(axis=0)]
    slow = np.apply_along_axis(jackknife, 2, by_tree(fit, new)[:, :, :n_trees], bags)
    assert (slow > 0).any()
    found = squared_errors(fit, new, se_method="jack", num_trees=n_trees)
    assert_allclose(found, np.maximum(slow, 0), 1e-9)


@pytest.mark.parametrize(("replace", "fraction"), [(True, 0.3), (False, 0.2), (False, 0.8)])
def test_jack_takes_off_what_chance_gives_for_bags_of_any_size(replace, fraction):
    fit, new = fitted("regression", replace, sample_fraction=fraction), NEW[:15]
    bags, rng = bags_of(fit), np.random.default_rng(1)
    means = (bags == 0) / (bags == 0).sum(axis=0)
    for trees, found in zip(
        by_tree(fit, new)[:, 0], squared_errors(fit, new, se_method="jack"), strict=True
    ):
        shuffled = rng.permuted(np.tile(trees - trees.mean(), (4000, 1)), axis=1)
        chance = 139 / 140 * np.square(shuffled @ means).sum(axis=1).mean()
        expected = max(jackknife_sum(trees, bags) - chance, 0)
        assert found[0] == pytest.approx(expected, abs=0.01 * chance)


@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_infjack_of_twenty_rows_is_the_infinitesimal_jackknife(kind, replace):
    fit, new = fitted(kind, replace), NEW[:20]
    slow = np.apply_along_axis(infinitesimal, 2, by_tree(fit, new), bags_of(fit), replace)
    assert slow.min() < 0 < slow.max()
    with pytest.warns(UserWarning, match="not calibrated"):
        assert_allclose(squared_errors(fit, new), np.where(slow < 0, np.nan, slow), 1e-9)


@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize(("kind", "n_rows"), [("regression", 21), ("probability", 40)])
def test_infjack_of_more_rows_is_calibrated_by_half_of_the_trees(kind, n_rows, replace):
    fit, new = fitted(kind, replace), NEW[:n_rows]
    trees, bags = by_tree(fit, new), bags_of(fit)
    set_seed(3)
    half = sample(61, 31)
    whole = np.apply_along_axis(infinitesimal, 2, trees, bags, replace)
    halved = np.apply_along_axis(infinitesimal, 2, trees[:, :, half], bags[half], replace)
    noise = np.sqrt(np.square(halved - whole).mean(axis=0) * (31**2 + 30**2) / (2 * 30**2))
    slow = np.column_stack([posterior_means(*each) for each in zip(whole.T, noise, strict=True)])
    set_seed(3)
    assert_allclose(squared_errors(fit, new, seed=1), slow, 1e-3)


def test_calibration_of_many_estimates_is_near_the_full_fit_and_nearer_the_truth():
    rng = np.random.default_rng(1)
    truth = rng.exponential(50, 500)
    estimates = truth + rng.normal(0, 60, 500)
    found = calibrated(estimates, 60)
    assert_allclose(found, posterior_means(estimates, 60), 0.03)
    assert np.square(found - truth).mean() < np.square(estimates - truth).mean() / 2


def test_estimates_without_noise_are_only_kept_from_being_negative():
    assert calibrated(np.array([-1.0, 0.5, 4.0]), 0.0).tolist() == [0, 0.5, 4]


@pytest.mark.parametrize("is_infinitesimal", [True, False])
@pytest.mark.parametrize(("replace", "size"), [(True, 50), (False, 32), (False, 10)])
def test_the_variance_of_a_bagged_mean_is_that_of_a_mean(replace, size, is_infinitesimal):
    rng = np.random.default_rng(1)
    y = rng.normal(size=50)
    draws = [rng.choice(50, size, replace) for _ in range(4000)]
    bags = np.array([np.bincount(each, minlength=50) for each in draws], np.int32)
    estimator = Jackknife(bags, is_infinitesimal, 1, 1, usual_bags=size > 10)
    assert estimator.variances(y[None, draws].mean(axis=2))[0] == pytest.approx(y.var() / 50, 0.1)
