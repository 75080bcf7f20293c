"""Reading a result's fields by R's names."""

from typing import TYPE_CHECKING, Any

from pyrandomforest.messages import suggestion


def _fields(result: object) -> list[str]:
    return [field for field in dir(result) if not field.startswith("_")]


def _no_field(result: object, name: str) -> str:
    return f"{type(result).__name__} has no field {name!r}.{suggestion(name, _fields(result))}"


class RList:
    """Makes `result["err.rate"]` the attribute `err_rate`, like R's `result[["err.rate"]]`."""

    def __getitem__(self, name: str) -> Any:
        field = str(name).replace(".", "_")
        for spelling in (field, field + "_"):
            if spelling in _fields(self):
                return getattr(self, spelling)
        raise KeyError(_no_field(self, field))

    if not TYPE_CHECKING:  # A type checker would take it to mean that any attribute exists.

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(_no_field(self, name))  # As for `rf.err.rate`.

    # Without this, Python would iterate by asking for the fields 0, 1, 2 and so on.
    __iter__ = None
