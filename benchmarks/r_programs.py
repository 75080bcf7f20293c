"""The forests that run in R. Each has an R process, which evaluates a line at a time."""

import subprocess
import tempfile

from benchmarks.measure import THREADS
from benchmarks.programs import Program, as_array
from parity.r import RSCRIPT

_SERVE = """
requests <- file("stdin", "r")
while (length(line <- readLines(requests, 1))) {
  capture.output(answer <- suppressWarnings(eval(parse(text = line))))
  cat(format(answer, digits = 15), fill = TRUE)
  flush(stdout())
}
""".strip()


class _InR(Program):
    package: str
    fits: str
    """R code that grows `ntree` trees on `x` and `y`."""
    error: str
    predicts: str

    def __init__(self):
        # setpriv ends R when this process ends, even in the middle of a fit.
        command = ["setpriv", "--pdeathsig", "KILL", RSCRIPT, "-e", _SERVE]
        pipe = subprocess.PIPE
        self._r = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        self.pid, self._sent = self._r.pid, {}
        self._number(f"suppressMessages(library({self.package})); 0")

    def _number(self, code):
        print(code, file=self._r.stdin, flush=True)
        answer = self._r.stdout.readline()
        if not answer:
            raise RuntimeError(f"R stopped at: {code}")
        return float(answer.replace("NA", "nan"))

    def _send(self, name, data):
        """Give R a DataFrame, or a Series as a vector, unless it holds that one already."""
        if self._sent.get(name) is data:
            return
        frame = data.to_frame(name) if data.ndim == 1 else data
        factors = [str(i) for i, dtype in enumerate(frame.dtypes, 1) if dtype == "category"]
        with tempfile.NamedTemporaryFile() as file:
            as_array(frame).tofile(file.name)
            self._number(
                f'd <- matrix(readBin("{file.name}", 0, {frame.size}), {len(frame)}, byrow = TRUE);'
                "d <- as.data.frame(d);"
                f"for (i in c({','.join(factors)})) d[[i]] <- factor(d[[i]]);"
                f"{name} <- {'d[[1]]' if data.ndim == 1 else 'd'}; rm(d); gc(); 0"
            )
        self._sent[name] = data

    def load(self, work):
        self._send("x", work.x)
        self._send("y", work.y)
        self._number("rf <- NULL; gc(); 0")

    def fit(self, work):
        given = f"set.seed(1); ntree <- {work.ntree}; mtry <- {work.mtry}"
        return self._number(f"{given}; rf <- {self.fits}; {self.error}")

    def predict(self, x):
        """Predict, and leave the result in R. Only the first call for a table sends it."""
        self._send("newdata", x)
        self._number(f"{self.predicts}; 0")


class RandomForest(_InR):
    package, fewest_trees = "randomForest", 1
    fits = "randomForest(x, y, ntree = ntree)"
    error = "if (is.factor(y)) rf$err.rate[ntree, 1] else rf$mse[ntree]"
    predicts = "predict(rf, newdata)"


class Ranger(_InR):
    package = "ranger"
    fits = f"ranger(x = x, y = y, num.trees = ntree, mtry = mtry, num.threads = {THREADS})"
    error = "rf$prediction.error"
    predicts = f"predict(rf, newdata, num.threads = {THREADS})"


class Rborist(_InR):
    package, fewest_trees = "Rborist", 1  # Its threads share each tree.
    # By default it stops where a split gains little, and keeps each leaf's rows for quantiles.
    fits = (
        "rfArb(x, y, nTree = ntree, predFixed = mtry, minNode = if (is.factor(y)) 2 else 6, "
        f"minInfo = 0, thinLeaves = TRUE, nThread = {THREADS})"
    )
    error = "if (is.factor(y)) rf$validation$oobError else rf$validation$mse"
    predicts = f"predict(rf, newdata, nThread = {THREADS})"
