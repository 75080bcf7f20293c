"""An installed package runs the README's example, away from the checkout."""

import os
import subprocess
import sys

import pytest

from tests.pages import ROOT

EXAMPLE = f"""
import runpy, pyrandomforest
assert "site-packages" in pyrandomforest.__file__
runpy.run_path({str(ROOT / "docs" / "boston.py")!r})
"""


def run(*command, **options):
    # The tests' own settings for Numba are not a user's.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "PYTHON"))}
    return subprocess.check_output(command, text=True, env=environment, **options)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_the_example(source, tmp_path):
    target = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
        (target,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    run(python, "-m", "pip", "install", "-q", target)
    printed = run(python, "-c", EXAMPLE, cwd=tmp_path)
    assert "Mean of squared residuals: 11.29354" in printed
    assert "23.49341" in printed
    assert list((tmp_path / "env").glob("lib/*/site-packages/pyrandomforest/py.typed"))
