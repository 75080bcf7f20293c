"""`randomForest()`: R's arguments, translated for the one fit."""

from typing import Any

from pyrandomforest._util.arguments import named_arguments
from pyrandomforest._util.fields import records_call
from pyrandomforest._util.sparse import has_missing
from pyrandomforest.data import Schema, TrainingSet
from pyrandomforest.engine.settings import fit_by_arguments, read_rows
from pyrandomforest.model.base import warn_of_unpredicted_rows
from pyrandomforest.packages.randomforest.model import RandomForest


def read_test_set(schema: Schema, xtest: Any, ytest: Any) -> TrainingSet | None:
    if xtest is None:
        if ytest is not None:
            raise ValueError("ytest was given but xtest is missing. Pass the test predictors too.")
        return None
    if schema.response is None:
        raise ValueError("xtest needs a response to predict, and an unsupervised forest has none.")
    x, index = schema.encode(xtest, "xtest", compact=True)
    y = None if ytest is None else schema.encode_response(ytest, "ytest", index)
    if y is not None and len(y) != len(index):
        raise ValueError(f"xtest has {len(index):,} rows but ytest has {len(y):,} values.")
    if not len(index) or (not schema.learns_missing and has_missing(x, 0).all()):
        raise ValueError("xtest has no complete row. Fit with na_action=na_learn, or fill it in.")
    warn_of_unpredicted_rows(schema, x, index, "xtest")
    return TrainingSet.of(schema, x, y, index)


@named_arguments
@records_call
def randomForest(
    x: Any = None,
    y: Any = None,
    xtest: Any = None,
    ytest: Any = None,
    ntree: int = 500,
    mtry: float | None = None,
    weights: Any = None,
    replace: bool = True,
    classwt: Any = None,
    cutoff: Any = None,
    strata: Any = None,
    sampsize: Any = None,
    nodesize: float | None = None,
    maxnodes: float | None = None,
    importance: bool = False,
    localImp: bool = False,
    nPerm: int = 1,
    proximity: bool | None = None,
    oob_prox: bool | None = None,
    norm_votes: bool = True,
    do_trace: bool | int = False,
    keep_forest: bool | None = None,
    corr_bias: bool = False,
    keep_inbag: bool = False,
    *,
    formula: str | None = None,
    data: Any = None,
    subset: Any = None,
    na_action: Any = None,
    clusters: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    client: Any = None,
) -> RandomForest:
    """Grow a random forest, and return it as a `RandomForest`.

    Call it as `randomForest(formula, data)` or as `randomForest(x, y)`. A categorical or text
    response means classification, and a numeric or boolean one means regression. With no response,
    the forest is unsupervised: it learns to tell the real rows from shuffled ones, for the sake of
    its proximities.

    After `set_seed` the forest is R's, bit for bit. Otherwise it grows on all cores.

    Each tree grows on a random sample of the rows, called its bag. The rows that the bag leaves out
    are "out of bag" for that tree, and are used to estimate the error.

    Args:
        x: A formula such as "y ~ .", or the predictors as a DataFrame, array or dict.
        y: The response. If `x` is a formula, this is its data.
        xtest: The predictors of a test set, which is scored after each tree. The results are in
            `rf.test`. As in R, the trees are then not kept unless you pass `keep_forest=True`.
        ytest: The test set's response, which is needed for its errors.
        ntree: The number of trees.
        mtry: How many predictors are drawn at random and tried at each split. The default is a
            third of them in regression, and otherwise the square root of their number, rounded
            down.
        weights: How likely each row is to be drawn into a bag, as numbers or a column's name. The
            errors that the forest reports are not weighted.
        replace: Whether a bag can draw the same row more than once.
        classwt: The classes' prior probabilities, as a list in the order of the levels or a dict by
            label. They weight each class's rows in the splits and in the leaves. The default is the
            classes' own shares of the rows. So `[1, 1]` gives a rare class as much weight as a
            common one, and it is then predicted far more often.
        cutoff: A number for each class, given like `classwt`. The class whose share of the votes is
            largest relative to its cutoff wins. By default the cutoffs are equal.
        strata: The group that each row is drawn from, as labels or a column's name. The default is
            the classes. It has an effect only if `sampsize` has a size for each group.
        sampsize: How many rows each bag draws. The default is the number of rows, or 63.2% of it
            without replacement. A list in the order of the levels, or a dict by label, gives the
            number to draw from each of the `strata`.
        nodesize: A node with this many rows or fewer is not split, though the root is always tried.
            A leaf can therefore be smaller than this. The default is 5 in regression, and otherwise
            1.
        maxnodes: The most leaves that a tree may have. Nodes are split level by level, and not in
            order of merit. By default there is no limit.
        importance: Whether to measure permutation importance, which is how much worse the
            out-of-bag predictions get when a predictor's values are shuffled.
        localImp: Whether to measure permutation importance for each row too, as `localImportance`.
        nPerm: How many times each predictor is shuffled for each tree, in measuring importance.
        proximity: Whether to measure how often each pair of rows falls in the same leaf. By default
            only an unsupervised forest does.
        oob_prox: Whether a proximity counts only the trees for which both rows are out of bag. The
            default is the value of `proximity`.
        norm_votes: Whether the field `votes` holds shares of the votes. If not, it holds counts.
        do_trace: True prints the errors after every tree, and a number prints them after every so
            many trees.
        keep_forest: Whether to keep the trees, which predicting needs. By default they are kept if
            there is a response and no `xtest`.
        corr_bias: Whether to correct a regression's bias, by fitting a straight line between the
            out-of-bag predictions and the response.
        keep_inbag: Whether to record how often each bag drew each row, as `inbag`.
        formula: The formula, if you prefer to pass it by R's keyword.
        data: The table in which the formula's names are looked up.
        subset: The rows to use: positions from 0, a boolean mask, or a `pd.Index` of labels.
        na_action: What to do about missing values. `na_fail`, the default, raises an error.
            `na_omit` and `na_exclude` drop the incomplete rows, `na_roughfix` fills them in, and
            `na_learn` lets the trees split on missing values.
        clusters: Each row's subject, site or block, as labels or a column's name. Bags then draw
            whole clusters, so out-of-bag figures tell how the forest does on a new one. A column
            that is named here is no predictor, unless the formula names it too.
        random_state: A seed for the parallel engine. Passing it selects that engine even after
            `set_seed`. One seed gives the same forest with any number of threads.
        n_jobs: The most threads to use. By default, one for each core.
        client: A `dask.distributed.Client` on whose workers to grow the trees.

    >>> from pyrandomforest import load_dataset, set_seed
    >>> set_seed(71)
    >>> rf = randomForest("Species ~ .", data=load_dataset("iris"), importance=True)
    >>> rf.confusion
                setosa  versicolor  virginica  class.error
    setosa          50           0          0         0.00
    versicolor       0          47          3         0.06
    virginica        0           4         46         0.08
    """
    arguments = dict(locals())
    training = read_rows("randomForest", arguments, compact=True)
    test_set = read_test_set(training.schema, xtest, ytest)
    return RandomForest(fit_by_arguments(training, arguments, test_set))
