"""Timing a call, and finding the memory that it adds at its peak."""

import multiprocessing
import re
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from parity.r import in_r
from tests.cases.case import Case

THREADS = 2

# A call is repeated so often, or until so many seconds have gone, and its best time counts.
MAX_RUNS, ENOUGH_SECONDS = 7, 6


class Reading(NamedTuple):
    seconds: float
    megabytes: float
    result: float
    """The out-of-bag error of a fit."""


def _megabytes(field, pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024


def measure(call, runs=MAX_RUNS, enough=ENOUGH_SECONDS, pid="self"):
    """Measure a call, which does its work in the process `pid`."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # Resets the peak.
    before, times = _megabytes("VmRSS", pid), []
    while len(times) < runs and sum(times) < enough:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            added = _megabytes("VmHWM", pid) - before
    return Reading(min(times), added, result)


_R = f"""
megabytes <- function(field)
  as.numeric(gsub("[^0-9]", "", grep(field, readLines("/proc/self/status"), value = TRUE))) / 1024
%s
invisible(gc())
writeLines("5", "/proc/self/clear_refs")
before <- megabytes("VmRSS")
times <- c()
while (length(times) < {MAX_RUNS} && sum(times) < {ENOUGH_SECONDS}) {{
  times <- c(times, system.time(result <- local({{ %s }}))[["elapsed"]])
  if (length(times) == 1) added <- megabytes("VmHWM") - before
}}
list(reading = c(min(times), added, result))
"""


def measure_r(code, setup="", **inputs):
    """Measure R code, whose value is a number."""
    answer = in_r([Case("", _R % (setup, code), dict, inputs)])[""]
    if isinstance(answer, str):
        raise RuntimeError(answer)
    return Reading(*answer["reading"])


def apart(function, *arguments):
    """Call a function in a new process, where no other program's threads or memory linger."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pandas", "numba"])  # Saves most of a second each time.
    with ProcessPoolExecutor(1, context, warnings.simplefilter, ("ignore",)) as pool:
        return pool.submit(function, *arguments).result()
