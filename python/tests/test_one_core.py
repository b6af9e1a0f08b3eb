"""On one core the engine waits for calls in another way."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import missing

import larder

SCRIPT = """
import os, sys, time
from concurrent.futures import ThreadPoolExecutor
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
import larder

with larder.writer(sys.argv[1], flush_every=0.001) as w:
    for n in range(300):
        w.put(None, {f"field {k}": n for k in range(100)})  # so that a reply is longer than one write
ds = larder.open(sys.argv[1])

def read(n):
    time.sleep(n % 3 / 1000)
    return ds[[n]]["field 99"].item() + ds.select("field 0")[[n]]["field 0"].item()

with ThreadPoolExecutor(3) as pool:
    print(sum(pool.map(read, range(300))))
"""


@pytest.mark.usefixtures("engine")
def test_quick_slow_and_long_calls_from_threads(tmp_path: Path) -> None:
    if not hasattr(os, "sched_setaffinity"):
        missing("this system cannot keep a process on one core")
    environment = {**os.environ, "PYTHONPATH": str(Path(larder.__file__).parents[1])}
    command = [sys.executable, "-c", SCRIPT, str(tmp_path / "a.bin")]
    assert subprocess.check_output(command, env=environment, text=True, timeout=120) == f"{2 * sum(range(300))}\n"
