"""Time and peak memory of commands and function calls. Reading the memory requires Linux."""

import compileall
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[1]

# A child's peak RSS starts from its parent's, so a small intermediate process starts the command.
_LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
exit_code = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(exit_code)
"""


def time_command(
    label: str,
    *arguments: object,
    item_count: int = 0,
    run_count: int = 1,
    expected_exit_code: int = 0,
    environment: Mapping[str, str] | None = None,
) -> float:
    """Print and return the minimum seconds of `rpdlc ARGUMENTS`, including process start-up.

    `item_count` adds a throughput to the output, and `environment` adds to `os.environ`.
    """
    environment = environment or {}
    _compile_bytecode(Path(environment.get("PYTHONPATH", REPOSITORY_ROOT / "src")) / "rpdlc")
    command = [sys.executable, "-m", "rpdlc", *map(str, arguments)]
    measurements = []
    for _ in range(run_count):
        result = subprocess.run(
            [sys.executable, "-c", _LAUNCHER_SCRIPT, *command],
            capture_output=True,
            text=True,
            env={**os.environ, **environment},
        )
        if result.returncode != expected_exit_code:
            raise RuntimeError(
                f"{label}: expected exit code {expected_exit_code}, got {result.returncode}: "
                f"{result.stderr}"
            )
        measurements.append(tuple(map(float, result.stdout.split())))
    seconds, peak_kilobytes = min(measurements)
    _print_measurement(f"CLI  {label}", seconds, peak_kilobytes, item_count)
    return seconds


def time_call(
    label: str, function: Callable[[], object], item_count: int = 0, run_count: int = 1
) -> float:
    """Print and return the minimum seconds of `function()` in this process.

    The printed memory is the peak RSS during the calls minus the RSS before them.
    """
    Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM, the peak RSS
    initial_kilobytes = _read_kilobytes("VmRSS")
    seconds = measure_seconds(function, run_count)
    _print_measurement(label, seconds, _read_kilobytes("VmHWM") - initial_kilobytes, item_count)
    return seconds


def measure_seconds(
    function: Callable[[], object],
    run_count: int = 1,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """Return the minimum duration of `run_count` calls of `function`."""
    durations = []
    for _ in range(run_count):
        start = clock()
        function()
        durations.append(clock() - start)
    return min(durations)


def call_timed[T](function: Callable[..., T], *args: object, **kwargs: object) -> tuple[T, float]:
    """Call `function` once, and return its result and the elapsed seconds."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def _print_measurement(label: str, seconds: float, kilobytes: float, item_count: int) -> None:
    throughput = f"{item_count / seconds:,.0f}/s" if item_count else ""
    print(f"{label:<58}{seconds:9.3f} s{kilobytes / 1e6:7.2f} GB{throughput:>16}", flush=True)


def _read_kilobytes(field: str) -> int:
    [kilobytes] = re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes)


@cache
def _compile_bytecode(package_directory: Path) -> None:
    """Write the .pyc files, which an installed package has and a checkout may lack."""
    compileall.compile_dir(package_directory, quiet=1)
