"""The command that compiles ahead. tests/slow/test_install.py checks that it misses nothing."""

import os
import shutil
import subprocess
import sys
from functools import partial

import pytest

from pyrandomforest.precompile import run_in_processes
from pyrandomforest.rbase.arithmetic import r_exp, r_log
from tests.pages import ROOT


def test_jobs_fill_the_cache_and_a_second_run_leaves_it_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))

    def files_after_a_run():
        run_in_processes([partial(r_exp, 1), partial(r_log, 1)], 2)
        return {file.name: file.stat().st_mtime_ns for file in tmp_path.rglob("*.nbc")}

    files = files_after_a_run()
    assert sorted(name[:13] for name in files) == ["_exp_in_place", "_log_in_place"]
    assert files_after_a_run() == files


def test_a_job_that_fails_stops_the_run():
    with pytest.raises(ValueError, match="invalid literal"):
        run_in_processes([partial(int, "one")])


def test_with_nowhere_to_write_it_says_what_to_set(tmp_path):
    # A file in a folder's place stops root too, which permissions do not.
    package = tmp_path / "pyrandomforest"
    shutil.copytree(ROOT / "pyrandomforest", package, ignore=shutil.ignore_patterns("__pycache__"))
    (blocked := package / "rbase" / "__pycache__").touch()
    folders = dict.fromkeys(["NUMBA_CACHE_DIR", "HOME", "XDG_CACHE_HOME"], str(blocked / "cache"))
    command = [sys.executable, "-m", "pyrandomforest.precompile"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | folders, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert "Set NUMBA_CACHE_DIR" in done.stderr
    assert "Traceback" not in done.stderr
