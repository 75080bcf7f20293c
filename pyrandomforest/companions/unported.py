"""Saying that something which R's function takes is not ported."""

import functools
from collections.abc import Callable

from pyrandomforest._util.arguments import Parameters, Result


def not_ported(what: str, remedy: str = "") -> ValueError:
    """Return the error for a value or a use, such as `split="gini"`."""
    return ValueError(f"{what} is not ported from R. {remedy}".rstrip())


def unported_arguments(
    *names: str, **remedies: str
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Refuse these keywords of R's, some with a remedy. It goes above `named_arguments`.

    None is let through as if it were not given, since it is R's NULL.
    """
    refused = dict.fromkeys(names, "") | remedies

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        @functools.wraps(function)
        def checked(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            for name in [name for name in kwargs if name in refused]:
                if kwargs.pop(name) is not None:
                    raise not_ported(
                        f"The argument {name!r} of {function.__name__}()", refused[name]
                    )
            return function(*args, **kwargs)

        return checked

    return decorate
