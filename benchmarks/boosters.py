"""The forest modes of LightGBM and XGBoost, set as near to R's forest as they go.

Neither samples with replacement, so a bag is as many distinct rows as a bootstrap sample holds.
Two classes are fitted as 0 and 1 by least squares, which chooses the same splits as the Gini
index. More classes take a tree for each class. Neither has an out-of-bag error.
"""

import math

import numpy as np
from scipy import sparse

from benchmarks.measure import THREADS
from benchmarks.programs import Program, as_array, sparse_if_mostly_zeros

BAG = 1 - 1 / math.e


class _Booster(Program):
    fewest_trees = 1  # The threads share each tree.

    def table(self, x):
        return sparse_if_mostly_zeros(as_array(x, np.float32), sparse.csr_matrix)

    def fit(self, work):
        self.classes = len(work.y.cat.categories) if work.classifies else 0
        self.model = self._train(work, leaf_size=1 if work.classifies else 3)
        return math.nan

    def predict(self, x):
        scores = self._scores(x)
        if self.classes > 2:
            return scores.argmax(axis=1)
        return scores > 0.5 if self.classes else scores


class LightGbm(_Booster):
    def _train(self, work, leaf_size):
        import lightgbm

        rows, width = work.x.shape
        settings = {
            "boosting": "rf",
            "objective": "regression",
            "bagging_fraction": BAG,
            "bagging_freq": 1,
            "feature_fraction_bynode": work.mtry / width,
            "min_data_in_leaf": leaf_size,
            "min_sum_hessian_in_leaf": 0,
            "min_data_in_bin": 1,
            # Every split costs time in proportion to this limit. Few trees come near it.
            "num_leaves": min(int(BAG * rows / 3), 2**17),
            "histogram_pool_size": 256,  # In MB. Without it each leaf has a histogram.
            "num_threads": THREADS,
            "seed": 1,
            "verbosity": -1,
        }
        if self.classes > 2:
            # From equal priors, the class with the highest score is the commonest in the leaves.
            settings.update(
                objective="multiclass", num_class=self.classes, boost_from_average=False
            )
        data = lightgbm.Dataset(work.x, work.numeric_y)
        # Unless the booster is kept, train writes the model as text and reads it back.
        return lightgbm.train(settings, data, work.ntree, keep_training_booster=True)

    def _scores(self, x):
        return self.model.predict(x, num_threads=THREADS)


class XgBoost(_Booster):
    def _train(self, work, leaf_size):
        import xgboost

        settings = {
            "num_parallel_tree": work.ntree,
            "learning_rate": 1,
            "subsample": BAG,
            "colsample_bynode": (work.mtry + 0.5) / work.x.shape[1],  # The count is rounded down.
            "max_depth": 0,
            "min_child_weight": leaf_size,
            "reg_lambda": 1e-5,  # As in its XGBRFRegressor.
            "nthread": THREADS,
            "seed": 1,
        }
        # Its one tree for all classes, "multi_output_tree", is slower than a tree for each.
        y = np.eye(self.classes)[work.numeric_y] if self.classes > 2 else work.numeric_y
        return xgboost.train(settings, xgboost.QuantileDMatrix(work.x, y, nthread=THREADS), 1)

    def _scores(self, x):
        return self.model.inplace_predict(x)
