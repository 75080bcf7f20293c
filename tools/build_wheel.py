"""Build a wheel that carries the compiled kernels: `python -m tools.build_wheel`.

The kernels are for this Python, this Numba and this platform. Those for x86-64-v3 come from running
`pyrandomforest.precompile`. Those for x86-64-v4 are compiled from their signatures, and never run.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

from llvmlite.binding import get_host_cpu_features

from pyrandomforest._util.kernel import KERNELS
from pyrandomforest._util.kernel_cache import LEVELS, SHIPPED, read_entry
from pyrandomforest.precompile import JOBS, run_in_processes

PACKAGE = SHIPPED.parent
V4, V3 = LEVELS


@cache
def all_kernels():
    """Import each module that has kernels, and return `KERNELS`."""
    for path in PACKAGE.rglob("*.py"):
        if re.search(r"^@(\w*kernel|piece)$", path.read_text(encoding="utf-8"), re.MULTILINE):
            import_module(".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts))
    return KERNELS


def compile_again(file):
    """Compile the kernel and the signature that a cache file holds, for this process's CPU."""
    all_kernels()[file.name.split(".")[0]].compile(read_entry(file)[0])


def compile_for(level, jobs, folder):
    """Run jobs with Numba's default settings but for the CPU. Return the files that they cache."""
    settings = {"CPU_NAME": level, "CPU_FEATURES": "", "CACHE_DIR": str(folder)}
    settings["DISABLE_INTEL_SVML"] = "1"  # Users may lack that library.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    environment |= {f"NUMBA_{name}": value for name, value in settings.items()}
    with patch.dict(os.environ, environment, clear=True):
        run_in_processes(jobs)
    return sorted(folder.rglob("*.nbc"))


def build_wheel(outdir, only_v3):
    """Build from a copy of the source, so that nothing compiled is left in the checkout."""
    if not all(map(get_host_cpu_features().get, LEVELS[V3])):
        sys.exit(f"This CPU cannot run {V3} code. Build the wheel on one that has AVX2.")
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        shipped = source / PACKAGE.name / SHIPPED.name
        shutil.copytree(PACKAGE, shipped.parent, ignore=shutil.ignore_patterns("__pycache__"))
        for name in "pyproject.toml", "README.md", "LICENSE", "NOTICE":
            shutil.copy(PACKAGE.parent / name, source)
        files = compile_for(V3, JOBS, Path(scratch, V3))
        if not only_v3:
            jobs = [partial(compile_again, file) for file in files]
            files += compile_for(V4, jobs, Path(scratch, V4))
        shipped.mkdir()
        for file in files:
            shutil.copy(file, shipped)
        subprocess.check_call([sys.executable, "-m", "build", "--wheel", "-o", outdir, source])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--outdir", default="dist", help="where to put the wheel; by default dist")
    parser.add_argument("--only-v3", action="store_true", help=f"leave out {V4}")
    build_wheel(**vars(parser.parse_args()))
