"""Runs the binary once, for the benchmarks."""

import os
import subprocess
import sys
import time


def timed(command: list[str], exit_code: int) -> tuple[float, float]:
    """Seconds and peak megabytes. The peak is never below this process's own, which a child starts from."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if os.waitstatus_to_exitcode(status) != exit_code:
        sys.exit(f"{' '.join(command)} exited with {os.waitstatus_to_exitcode(status)}, not {exit_code}")
    return seconds, usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
