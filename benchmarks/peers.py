"""Every program, by its name in the tables."""

from functools import partial

from benchmarks.boosters import LightGbm, XgBoost
from benchmarks.programs import Ours, ScikitLearn, Ydf
from benchmarks.r_programs import RandomForest, Ranger, Rborist
from benchmarks.runtimes import OnnxRuntime, Tl2cgen

OURS = {"parallel": Ours, "set_seed": partial(Ours, random_state=None)}
FORESTS = {
    "oneDAL": partial(ScikitLearn, "sklearnex"),
    "scikit-learn": partial(ScikitLearn, "sklearn"),
    "ydf": Ydf,
    "ranger": Ranger,
    "Rborist": Rborist,
    "R": RandomForest,
}
BOOSTERS = {"LightGBM": LightGbm, "XGBoost": XgBoost}
RUNTIMES = {"ONNX Runtime": OnnxRuntime, "tl2cgen": Tl2cgen}
PROGRAMS = OURS | FORESTS | BOOSTERS | RUNTIMES
