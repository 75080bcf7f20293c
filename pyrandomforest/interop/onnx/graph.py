"""Building an ONNX graph one operator at a time."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

DOUBLE, INT64, STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING

ML = "ai.onnx.ml"
OPSETS = {"": 21, ML: 5}
"""Version 5 is the first whose tree operator keeps doubles and splits on sets."""
IR_VERSION = 10

_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")


def tensor(values: Any) -> TensorProto:
    array = np.asarray(values)
    return numpy_helper.from_array(array.astype(object) if array.dtype.kind == "U" else array)


def declare(name: str, kind: int, *shape: int | str | None) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, shape)


class Graph:
    """A list of operators. Values are known by their names, which all start with `prefix`."""

    def __init__(self, prefix: str, numbers: Iterator[int] | None = None) -> None:
        self.nodes: list[NodeProto] = []
        self._prefix, self._numbers = prefix, numbers or itertools.count()

    def new_name(self) -> str:
        return f"{self._prefix}{next(self._numbers)}"

    def subgraph(self) -> "Graph":
        return Graph(self._prefix, self._numbers)

    def constant(self, values: Any) -> str:
        """Add a constant. Whole numbers become int64, and other numbers doubles."""
        return self.add("Constant", value=tensor(values))

    def add(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Add an operator and return its result. An input that is not a name is a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        lists = {k: v for k, v in attributes.items() if isinstance(v, np.ndarray)}
        others = {k: v for k, v in attributes.items() if k not in lists}
        domain = ML if operator in _ML_OPERATORS else ""
        output = output or self.new_name()
        node = helper.make_node(operator, names, [output], domain=domain, **others)
        for name, values in lists.items():  # make_node would check millions of entries one by one.
            attribute = node.attribute.add(name=name)
            attribute.type = attribute.INTS
            attribute.ints.extend(values.astype(np.int64).tolist())
        self.nodes.append(node)
        return output
