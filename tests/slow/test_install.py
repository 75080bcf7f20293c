"""An installed package works away from the checkout, and one from the wheel compiles nothing."""

import os
import subprocess
import sys
from zipfile import ZipFile

import numba
import pytest

from pyrandomforest._util.kernel_cache import read_entry
from tests.pages import ROOT
from tests.slow.test_processors import digests

pytestmark = pytest.mark.xdist_group("wheel")  # One worker, so that the wheel is built once.

EXAMPLE = f"""
import runpy, pyrandomforest
assert "site-packages" in pyrandomforest.__file__
runpy.run_path({str(ROOT / "docs" / "boston.py")!r})
"""
FIRST_HOUR = "from benchmarks.first_hour import steps; list(steps())"
MANUAL = """
from tests import pages, test_docs, test_lessons
lessons = [page for page in test_lessons.LESSONS if not test_lessons.reads_a_file(page)]
for page in test_docs.WITH_EXAMPLES + lessons:
    pages.run_page(page)
"""
COMPILED = """
from pyrandomforest._util import kernel
assert "site-packages" in kernel.__file__
print([name for name, each in kernel.KERNELS.items() if each.stats.cache_misses])
"""


def run(*command, cwd=ROOT, **variables):
    # The tests' own settings for Numba are not a user's.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "PYTHON"))}
    return subprocess.check_output(command, text=True, cwd=cwd, env=environment | variables)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "tools.build_wheel", "--outdir", folder, "--only-v3")
    (path,) = folder.iterdir()
    return path


@pytest.fixture(scope="module")
def site(wheel):
    """The wheel's files, with nowhere beside them to cache a kernel."""
    with ZipFile(wheel) as archive:
        archive.extractall(folder := wheel.with_name("site-packages"))
    for module in list(folder.rglob("__init__.py")):
        module.with_name("__pycache__").touch()  # This stops root too, which permissions do not.
    return folder


def printed_by(site, code, **variables):
    """Run code on the wheel's package, and return the lines that it prints."""
    variables["PYTHONPATH"] = os.pathsep.join(map(str, [site, ROOT]))
    return run(sys.executable, "-c", code, cwd=site.parent, **variables).splitlines()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_the_example(source, tmp_path, request):
    targets = [f"git+{ROOT.as_uri()}"]
    if source == "wheel":
        targets = [request.getfixturevalue("wheel"), f"numba=={numba.__version__}"]
    run(sys.executable, "-m", "venv", tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    run(python, "-m", "pip", "install", "-q", *targets)
    printed = run(python, "-c", EXAMPLE, cwd=tmp_path)
    assert "Mean of squared residuals: 11.29354" in printed
    assert "23.49341" in printed
    assert list((tmp_path / "env").glob("lib/*/site-packages/pyrandomforest/py.typed"))
    assert any(tmp_path.rglob("__pycache__/*.nbc")) == (source == "git")


def test_the_wheel_has_every_kernel(site):
    names = printed_by(site, "from tools.build_wheel import all_kernels; print(*all_kernels())")
    assert {file.name.split(".")[0] for file in site.rglob("*.nbc")} == set(names[0].split())


def test_the_manual_compiles_nothing(site, tmp_path):
    assert printed_by(site, MANUAL + COMPILED, NUMBA_CACHE_DIR=str(tmp_path))[-1] == "[]"


def test_the_first_hour_compiles_nothing_and_needs_nowhere_to_write(site):
    nowhere = str(site / "pyrandomforest" / "__pycache__" / "cache")
    folders = dict.fromkeys(["NUMBA_CACHE_DIR", "HOME", "XDG_CACHE_HOME"], nowhere)
    assert printed_by(site, FIRST_HOUR + COMPILED, **folders) == ["[]"]


def test_the_wheel_gives_the_bits_that_the_source_gives(site):
    code = "from tests.slow.test_processors import digests; print(*digests())"
    assert printed_by(site, code + COMPILED) == [" ".join(digests()), "[]"]


def test_a_signature_is_enough_to_compile_for_another_level(site, tmp_path):
    files = [min(site.rglob(f"{name}_*.nbc")) for name in ("fill_leaves", "split_at_rank")]
    code = f"""
from tools.build_wheel import Path, compile_again, compile_for, partial
jobs = [partial(compile_again, Path(file)) for file in {list(map(str, files))}]
for level in "x86-64-v3", "x86-64-v4":
    compile_for(level, jobs, Path({str(tmp_path)!r}, level))
"""
    printed_by(site, code)
    v3, v4 = (
        sorted(folder.rglob("*.nbc"), key=os.path.basename) for folder in sorted(tmp_path.iterdir())
    )
    assert [file.name for file in v3] == [file.name for file in files]
    assert [read_entry(file)[0] for file in v4] == [read_entry(file)[0] for file in files]
    assert not {file.name for file in v4} & {file.name for file in files}
