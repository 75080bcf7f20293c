"""Reading a result's fields by R's names."""

from typing import Any

from pyrandomforest.messages import suggestion


class RList:
    """Makes `result["err.rate"]` the attribute `err_rate`, like R's `result[["err.rate"]]`."""

    def __getitem__(self, name: str) -> Any:
        fields = [field for field in dir(self) if not field.startswith("_")]
        field = str(name).replace(".", "_")
        for spelling in (field, field + "_"):
            if spelling in fields:
                return getattr(self, spelling)
        raise KeyError(f"{type(self).__name__} has no field {name!r}.{suggestion(field, fields)}")

    # Without this, Python would iterate by asking for the fields 0, 1, 2 and so on.
    __iter__ = None
