"""Nothing that happens to the cache of compiled kernels stops or changes a call."""

import runpy
import sys
import types
from pathlib import Path

import numba
import numpy as np
import pytest

from pyrandomforest._util.kernel import source_digest

SOURCE = """
from pyrandomforest._util.kernel import kernel

@kernel
def twice(values):
    return 2 * values[0]
"""
WITH_CALLEES = """
from pyrandomforest._util.intrinsics import count_ones
from pyrandomforest._util.kernel import kernel, routine

@routine
def ones(values):
    return count_ones(max(values[0], values[1]))

@kernel
def twice(values):
    return 2 * ones(values)
"""
INTEGERS, FLOATS = np.array([3]), np.array([0.25])


@pytest.fixture
def new_kernel(tmp_path, monkeypatch):
    """Return a function that defines the kernel afresh, as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "toy", types.ModuleType("toy"))
    (tmp_path / "toy.py").write_text(SOURCE)
    return lambda: runpy.run_path(str(tmp_path / "toy.py"), run_name="toy")["twice"]


def files_of(kernel):
    return set(Path(kernel.stats.cache_path).iterdir())


def assert_compiles_once_more(new_kernel):
    for hits in (0, 1):
        kernel = new_kernel()
        assert kernel(INTEGERS) == 6
        assert kernel.stats.cache_hits.total() == hits


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"",
        lambda whole: whole[:-99],
        lambda whole: whole[:999] + b"??" + whole[1001:],
    ],
    ids=["empty", "cut", "changed"],
)
def test_a_damaged_file_is_replaced(new_kernel, damage):
    kernel = new_kernel()
    kernel(INTEGERS)
    (file,) = files_of(kernel)
    file.write_bytes(damage(file.read_bytes()))
    assert_compiles_once_more(new_kernel)


def test_a_file_that_can_be_neither_read_nor_written_is_passed_over(new_kernel):
    kernel = new_kernel()
    kernel(INTEGERS)
    (file,) = files_of(kernel)
    file.unlink()
    file.mkdir()  # This stops root too, which permissions do not.
    assert new_kernel()(INTEGERS) == 6


def test_a_folder_that_goes_after_the_import_is_passed_over(new_kernel):
    kernel = new_kernel()
    folder = Path(kernel.stats.cache_path)
    folder.rmdir()
    folder.touch()
    assert kernel(INTEGERS) == 6


def test_one_signature_is_never_given_the_code_of_another(new_kernel):
    kernel = new_kernel()
    kernel(INTEGERS)
    (for_integers,) = files_of(kernel)
    kernel(FLOATS)
    (for_floats,) = files_of(kernel) - {for_integers}
    for_integers.write_bytes(for_floats.read_bytes())
    assert_compiles_once_more(new_kernel)
    assert new_kernel()(FLOATS) == 0.5


def test_a_changed_source_is_compiled_again(new_kernel, tmp_path):
    new_kernel()(INTEGERS)
    (tmp_path / "toy.py").write_text(SOURCE.replace("2 *", "5 *"))
    source_digest.cache_clear()
    assert new_kernel()(INTEGERS) == 15


def test_other_peoples_numba_code_is_left_alone():
    exec("def same(x): return x", names := {})  # It has no module.
    assert numba.njit(names["same"])(1) == 1


def test_kernels_compile_although_numba_is_switched_off_for_debugging(
    new_kernel, tmp_path, monkeypatch
):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    (tmp_path / "toy.py").write_text(WITH_CALLEES)
    source_digest.cache_clear()
    assert new_kernel()(np.array([3, 7], np.int16)) == 6
    assert numba.njit(files_of) is files_of  # It is still off for everyone else.
