"""Kernels read what a reference holds, and call a closure whatever is bound to it."""

import copy
import struct
from typing import NamedTuple

import numpy as np
import pytest
from numba import float64, int64

from pyrandomforest._util.kernel import kernel
from pyrandomforest._util.references import ClosureType, by_reference, closure, piece, type_of


class Inner(NamedTuple):
    flag: bool
    pair: tuple


class Outer(NamedTuple):
    nothing: None
    table: np.ndarray
    inner: Inner
    count: int


@kernel
def read(outer):
    inner = outer.inner
    return outer.table[1, 2], outer.table.shape, inner.flag, inner.pair[1], outer.count


@piece
def scaled(values, factor, place):
    return values[place] * factor


@kernel
def call(function, place):
    return function(place)


@kernel
def extremes(a, b):
    return min(a, b), max(a, b)


def test_each_kind_of_field_is_read_as_it_was_given():
    table = np.arange(24, dtype=np.int16).reshape(4, 6)[::-2, ::2]
    outer = by_reference(Outer(None, table, Inner(True, (0.5, -1.5)), -7))
    assert read(outer) == (table[1, 2], (2, 3), True, -1.5, -7)


def test_a_caller_is_compiled_once_for_any_bound_types():
    kind = ClosureType(float64, int64)
    assert call(closure(kind, scaled, np.array([1, 2]), 3), 1) == 6
    assert call(closure(kind, scaled, np.array([0.5, 0.25]), 0.5), 1) == 0.125
    assert (len(call.signatures), len(scaled.signatures)) == (1, 2)


def test_an_error_in_a_closure_reaches_python():
    with pytest.raises(IndexError):  # The tests check bounds.
        call(closure(ClosureType(float64, int64), scaled, np.array([1, 2]), 3), 2)


@pytest.mark.parametrize("pair", [(1.0, 2.0), (2.0, -1.0), (np.nan, 1.0), (1.0, np.nan), (-3, 0.5)])
def test_min_and_max_are_pythons(pair):
    np.testing.assert_array_equal(extremes(*pair), (min(*pair), max(*pair)))


def test_a_closure_with_no_piece_raises():
    with pytest.raises(RuntimeError, match="piece is missing"):
        call(closure(ClosureType(float64, int64), None), 0)


def test_what_a_kernel_would_misread_is_refused():
    with pytest.raises(struct.error):
        by_reference((np.float32(0.75),))
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.deepcopy(by_reference((np.ones(1),)))


def test_a_strided_array_is_not_taken_for_a_transposed_one():
    table = np.ones((4, 4))
    assert [type_of(each).layout for each in (table.T, table[:, ::2], table)] == ["F", "A", "C"]
