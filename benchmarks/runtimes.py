"""Programs that only predict. Each is given scikit-learn's forest, and must agree with it."""

import re
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import THREADS
from benchmarks.programs import Program, ScikitLearn, as_array


class _Runtime(Program):
    def table(self, x):
        return as_array(x, np.float32)  # What scikit-learn compares with its thresholds.

    def fit(self, work):
        source = ScikitLearn("sklearn")
        error = source.fit(work)
        self._convert(source.model, work)
        some, forest = work.x[:200], source.model
        expected = forest.predict_proba(some) if work.classifies else forest.predict(some)
        np.testing.assert_allclose(self.predict(some).ravel(), expected.ravel(), atol=1e-4)
        return error


class OnnxRuntime(_Runtime):
    def _convert(self, forest, work):
        import onnxruntime
        import skl2onnx

        # The default turns each row's probabilities into a dict.
        options = {"zipmap": False} if work.classifies else None
        graph = skl2onnx.to_onnx(forest, work.x[:1], options=options)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = THREADS
        self.model = onnxruntime.InferenceSession(graph.SerializeToString(), settings)

    def predict(self, x):
        return self.model.run(None, {"X": x})[-1]


class Tl2cgen(_Runtime):
    def table(self, x):
        return super().table(x).astype(float)  # The compiled code reads doubles.

    def _convert(self, forest, work):
        import tl2cgen
        import treelite

        with tempfile.TemporaryDirectory() as folder:
            trees = treelite.sklearn.import_model(forest)
            tl2cgen.generate_c_code(trees, folder, {"parallel_comp": work.ntree})
            # A leaf adds to every class, mostly zero. That slows both compiling and predicting.
            for source in Path(folder).glob("*.c"):
                source.write_text(re.sub(r" *result\[\d+\] \+= 0;\n", "", source.read_text()))
            # It compiles at -O3, at which clang is quicker than gcc.
            library = tl2cgen.create_shared("clang", folder, nthread=THREADS)
            self.model = tl2cgen.Predictor(library, nthread=THREADS)

    def predict(self, x):
        import tl2cgen

        return self.model.predict(tl2cgen.DMatrix(x))
