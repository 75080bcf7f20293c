"""What `print` and `do_trace` show, line by line. The call itself is shown in Python's terms."""

import contextlib
import io

from pyrandomforest import load_dataset, randomForest
from tests.cases.case import Case

_R = """
trace <- capture.output(rf <- randomForest(%s, ntree = 20, do.trace = 5))
printed <- capture.output(print(rf))
from <- grep("Type of random forest", printed)
list(trace = trace, printed = printed[from:length(printed)])
"""


def _case(name, response, dataset, tested=False, **settings):
    def python(**inputs):
        with contextlib.redirect_stdout(io.StringIO()) as trace:
            rf = randomForest(**inputs, ntree=20, do_trace=5)
        return {"trace": trace.getvalue().splitlines(), "printed": repr(rf).split("\n")[3:]}

    data = load_dataset(dataset).dropna()
    inputs = {"x": data.drop(columns=response or []), **settings}
    if response:
        inputs["y"] = data[response]
    if tested:  # With as many rows as at fit, R's test variance is right.
        inputs |= {"xtest": inputs["x"], "ytest": inputs["y"]}
    call = ", ".join(f"{name.replace('_', '.')} = {name}" for name in inputs)
    return Case(name, _R % call, python, inputs)


FIXED = [
    _case("regression", "medv", "Boston"),
    _case("regression-tested", "medv", "Boston", tested=True),
    _case("large-response", "Salary", "Hitters", tested=True),
    _case("corrected", "Sales", "Carseats", corr_bias=True),
    _case("classification", "Species", "iris"),
    _case("classification-tested", "ShelveLoc", "Carseats", tested=True),
    _case("unsupervised", None, "iris"),
]
