"""Signatures that help() prints with short type names."""

import inspect
import re
from typing import Any, TypeVar

from numpy.typing import ArrayLike

Public = TypeVar("Public")

_MODULES = re.compile(r"\b(?:pyrandomforest|numpy|pandas|collections|typing|os)(?:\.\w+)*\.(?=\w)")
_ARRAY = re.compile(r"ndarray\[(?:Any|tuple\[\w+, \.\.\.\]), dtype\[(\w+)\]\]")
_FUNCTION = re.compile(r"<(?:built-in )?function (\w+)(?: at \w+)?>")


def _shortened(text: str) -> str:
    for alias, name in ((ArrayLike | None, "ArrayLike | None"), (ArrayLike, "ArrayLike")):
        text = text.replace(inspect.formatannotation(alias), name)
    return _FUNCTION.sub(r"\1", _ARRAY.sub(r"NDArray[\1]", _MODULES.sub("", text)))


class _ReadableSignature(inspect.Signature):
    """Only its text differs: `NDArray[int64]` and `RandomForest`, in place of their expansions."""

    def __str__(self) -> str:
        return _shortened(super().__str__())

    def format(self, **options: Any) -> str:
        """From Python 3.13, help() calls this instead."""
        return _shortened(getattr(super(), "format")(**options))  # noqa: B009


def readable(public: Public) -> Public:
    """Give a function a readable signature, and leave any other object as it is."""
    if inspect.isfunction(public) and "__signature__" not in vars(public):
        vars(public)["__signature__"] = _ReadableSignature.from_callable(public)
    return public
