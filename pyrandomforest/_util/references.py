"""Giving kernels a tuple by its address, and a function with some of its arguments bound.

Numba passes a tuple field by field, and each array in it as seven numbers or more. For a large
workspace that is most of the code to compile. A `Reference` is one pointer, and a kernel loads only
the fields that it reads.

Numba also compiles a function again inside each caller, and a caller again for each type that it
passes on. A `closure` hides the types of its bound arguments, so each side is compiled once.
"""

import hashlib
import inspect
import struct
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_builtin, lower_getattr_generic
from numba.core.types.containers import BaseTuple, Tuple
from numba.core.types.misc import VarArg
from numba.core.typing.templates import AttributeTemplate, Signature, infer_getattr
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from pyrandomforest._util.kernel import cached, inlined, source_digest

_WORD = 8
_WORD_TYPE = ir.IntType(64)


def _short_name(prefix: str, *parts: Any) -> str:
    """Name a type by a hash of its parts, since the name is copied into every symbol."""
    return f"{prefix}_{hashlib.sha256(repr(parts).encode()).hexdigest()[:12]}"


class ReferenceType(types.Type):
    """The address of a tuple whose fields lie end to end, each from the start of a word."""

    def __init__(self, instance_class: type, fields: tuple[types.Type, ...]) -> None:
        self.instance_class, self.fields = instance_class, fields
        self.names = getattr(instance_class, "_fields", ())
        # Cache files are named after types. Kernels may call the class's methods, so an edit to
        # those must change its name.
        source = self.names and source_digest(Path(inspect.getfile(instance_class)))
        super().__init__(_short_name(instance_class.__name__, source, fields))


class ClosureType(types.Callable):
    """The address of two words: a function's machine code, and its bound arguments."""

    def __init__(self, result: types.Type, *arguments: types.Type) -> None:
        self.result, self.arguments = result, arguments
        super().__init__(_short_name("Closure", result, arguments))

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Signature:
        return Signature(self.result, self.arguments, recvr=self)

    def get_call_signatures(self) -> tuple[list, bool]:
        return [], True

    def get_impl_key(self, sig: Signature) -> type:
        return ClosureType


register_model(ReferenceType)(models.OpaqueModel)
register_model(ClosureType)(models.OpaqueModel)


class Reference:
    """A tuple that kernels get by its address. They read a NamedTuple's fields by name.

    A field may be an array, a bool, an int, a float, None, a `Reference`, a `closure`, or a plain
    tuple of any of these but bools. A NamedTuple among them becomes a `Reference` too.
    """

    def __init__(self, fields: tuple) -> None:
        self._kept = [Reference(each) if hasattr(each, "_fields") else each for each in fields]
        self._words = np.frombuffer(b"".join(map(_packed, self._kept)), np.int64)
        self.address: int = self._words.ctypes.data
        self._numba_type_: Any = _reference_type(type(fields), tuple(map(type_of, self._kept)))

    def __reduce__(self) -> Any:
        raise TypeError("A Reference holds addresses, so it cannot be copied or pickled.")


def by_reference(fields: Any) -> Any:
    """Return a `Reference`. Annotations name the tuple's own type, which is what a kernel sees."""
    return Reference(fields)


_reference_type = cache(ReferenceType)
_tuple_type = cache(BaseTuple.from_types)
_known_types: dict[Any, Any] = {type(each): numba.typeof(each) for each in (True, 0, 0.0, None)}


def type_of(value: Any) -> Any:
    """Do what `numba.typeof` does, but in less time."""
    if type(value) is tuple:
        return _tuple_type(tuple(map(type_of, value)))
    if isinstance(value, Reference):
        return value._numba_type_
    if not isinstance(value, np.ndarray):
        return _known_types.get(type(value)) or numba.typeof(value)
    key = value.dtype, value.ndim, value.flags.num
    return _known_types.get(key) or _known_types.setdefault(key, numba.typeof(value))


def _packed(value: Any) -> bytes:
    """Lay a value out as Numba does, in whole words. `struct` refuses a narrower float."""
    if isinstance(value, np.ndarray):  # Its first two words are for counting references.
        words = 0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides
        return struct.pack(f"{len(words)}q", *words)
    if isinstance(value, tuple):
        return b"".join(map(_packed, value))
    if isinstance(value, float):
        return struct.pack("d", value)
    whole = value.address if isinstance(value, Reference) else value or 0
    return struct.pack("q", 1 if whole is np.True_ else whole)


def _n_words(kind: types.Type) -> int:
    if isinstance(kind, types.Array):
        return 5 + 2 * kind.ndim
    return sum(map(_n_words, kind)) if isinstance(kind, BaseTuple) else 1


def _load_field(context: Any, builder: Any, kind: ReferenceType, address: Any, place: int) -> Any:
    field, describe = kind.fields[place], builder.module.add_metadata
    model, offset = context.data_model_manager[field], sum(map(_n_words, kind.fields[:place]))
    start = builder.gep(address, [_WORD_TYPE(_WORD * offset)])
    value = builder.load(builder.bitcast(start, model.get_data_type().as_pointer()), align=_WORD)
    # These tell LLVM that no store changes a field, and that it may read one before a loop.
    word = describe(["word", describe(["reference"]), _WORD_TYPE(0)])
    value.set_metadata("tbaa", describe([word, word, _WORD_TYPE(0), _WORD_TYPE(1)]))
    if isinstance(field, ReferenceType):
        size = _WORD * sum(map(_n_words, field.fields))
        value.set_metadata("dereferenceable", describe([_WORD_TYPE(size)]))
        value.set_metadata("align", describe([_WORD_TYPE(_WORD)]))
    return model.from_data(builder, value)


@infer_getattr
class _Fields(AttributeTemplate):
    key = ReferenceType

    def generic_resolve(self, kind: ReferenceType, name: str) -> types.Type | None:
        return kind.fields[kind.names.index(name)] if name in kind.names else None


@lower_getattr_generic(ReferenceType)
def _lower_field(context: Any, builder: Any, kind: ReferenceType, address: Any, name: str) -> Any:
    return _load_field(context, builder, kind, address, kind.names.index(name))


@unbox(ReferenceType)
@unbox(ClosureType)
def _unbox(kind: ReferenceType, value: Any, api: Any) -> NativeValue:
    number = api.pyapi.object_getattr_string(value, "address")
    address = api.pyapi.long_as_voidptr(number)
    api.pyapi.decref(number)
    return NativeValue(address)


@intrinsic
def _joined(_: Any, bound: Any, arguments: Any) -> Any:
    """Return the fields of a reference, and then the items of a tuple, as one tuple."""
    result = Tuple([*bound.fields, *arguments])

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        places = range(len(bound.fields))
        fields = [_load_field(context, builder, bound, values[0], place) for place in places]
        rest = cgutils.unpack_tuple(builder, values[1])
        return context.make_tuple(builder, result, [*fields, *rest])

    return result(bound, arguments), lower


def piece(function: Callable[..., Any]) -> Any:
    """Compile a function that kernels call through a `closure`. It is cached on disk by itself."""
    body = inlined(function)

    def entry(bound: Any, arguments: tuple) -> Any:
        return body(*_joined(bound, arguments))

    return cached(entry, function, no_cpython_wrapper=True, _nrt=False)


@cache
def _machine_code(function: Any, kind: ClosureType, bound: ReferenceType) -> int:
    signature = kind.result(bound, Tuple(kind.arguments))
    function.compile(signature)
    compiled = function.overloads[signature.args]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def closure(kind: ClosureType, function: Any, *bound: Any) -> Any:
    """Bind the first arguments of a `piece`, as `functools.partial` does, and compile it.

    Only kernels can call the result. With None for the piece, calling it is an error.
    """
    arguments = Reference(bound)
    result = Reference((function and _machine_code(function, kind, type_of(arguments)), arguments))
    result._numba_type_ = kind
    return result


@lower_builtin(ClosureType, ClosureType, VarArg(types.Any))
def _lower_call(context: Any, builder: Any, signature: Signature, values: Any) -> Any:
    kind = signature.args[0]
    words = builder.bitcast(values[0], cgutils.voidptr_t.as_pointer())
    code, bound = (builder.load(builder.gep(words, [_WORD_TYPE(word)])) for word in (0, 1))
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, code)):
        context.call_conv.return_user_exc(builder, RuntimeError, ("A piece is missing.",))
    kinds = types.voidptr, Tuple(kind.arguments)
    function_type = context.call_conv.get_function_type(kind.result, kinds)
    status, result = context.call_conv.call_function(
        builder,
        builder.bitcast(code, function_type.as_pointer()),
        kind.result,
        kinds,
        (bound, context.make_tuple(builder, kinds[1], values[1:])),
    )
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return result
