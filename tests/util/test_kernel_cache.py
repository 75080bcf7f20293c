"""Nothing that happens to the cache of compiled kernels stops or changes a call."""

import runpy
import shutil
import sys
import types
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.codegen import JITCPUCodegen

from pyrandomforest._util import kernel_cache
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
LABELLED = """
import os
from pyrandomforest._util.kernel import kernel

LABEL = int(os.environ["LABEL"])  # It is frozen into the machine code.

@kernel
def twice(values):
    return LABEL
"""
V3 = "+avx,+avx2,+bmi,+bmi2,+cx16,+f16c,+fma,+lzcnt,+movbe,+popcnt,+sahf,+sse3,+sse4.1,+sse4.2"
V3 += ",+ssse3,+xsave"
V4 = V3 + ",+avx512bw,+avx512cd,+avx512dq,+avx512f,+avx512vl"
COMPILED_HERE = 0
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


def test_a_cache_that_has_become_read_only_is_still_read(new_kernel, monkeypatch):
    new_kernel()(INTEGERS)
    monkeypatch.setattr(kernel_cache.KernelCache, "cache_path", None)
    kernel = new_kernel()
    assert (kernel(INTEGERS), kernel.stats.cache_hits.total()) == (6, 1)


@pytest.fixture
def level_run(new_kernel, tmp_path, monkeypatch):
    """Ship two levels. Return a function that says whose code runs on a CPU: 3, 4 or its own."""
    (tmp_path / "toy.py").write_text(LABELLED)
    monkeypatch.setattr(kernel_cache, "SHIPPED", tmp_path / "shipped")

    def run(features, cpu="some", platform="linux", label=COMPILED_HERE):
        monkeypatch.setattr(JITCPUCodegen, "magic_tuple", lambda _: (platform, cpu, features))
        monkeypatch.setenv("LABEL", str(label))
        return new_kernel()(INTEGERS)

    for level in 3, 4:
        run("", f"x86-64-v{level}", label=level)
    shutil.move(new_kernel().stats.cache_path, kernel_cache.SHIPPED)
    return run


def test_a_cpu_gets_the_best_level_whose_features_it_has(level_run):
    assert level_run(V4 + ",+sha,-xop") == 4
    assert level_run(V4.replace("+avx512vl", "-avx512vl")) == 3
    assert level_run(V3) == 3
    assert level_run(V4.replace("+bmi2", "-bmi2")) == COMPILED_HERE
    assert level_run("") == COMPILED_HERE
    assert level_run(V4, platform="windows") == COMPILED_HERE


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (numba, "__version__", "0.1.0"),
        (sys.implementation, "cache_tag", "cpython-399"),
        (numba.config, "SLP_VECTORIZE", 1),
    ],
    ids=["numba", "python", "setting"],
)
def test_shipped_code_is_only_for_what_built_it(level_run, monkeypatch, owner, name, value):
    monkeypatch.setattr(owner, name, value)
    assert level_run(V4) == COMPILED_HERE


def test_a_damaged_shipped_file_is_passed_over(level_run):
    found = set()
    for file in (files := list(kernel_cache.SHIPPED.iterdir())):
        file.write_bytes((whole := file.read_bytes())[:-99])
        found.add(level_run(V4))
        file.write_bytes(whole)
    assert found == {3, 4}
    for file in files:
        file.write_bytes(b"")
    assert level_run(V4) == COMPILED_HERE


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
