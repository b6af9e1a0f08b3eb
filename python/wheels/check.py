"""Installs a wheel in a new environment, and uses it there with no Go on PATH.

    python python/wheels/check.py dist/larder-*x86_64.whl [--torch]

With --torch, that is installed too, and examples/live_training.py is run.
"""

import argparse
import os
import subprocess
import tempfile
import venv
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "live_training.py"

WRITE = """
import sys, larder
with larder.writer("data", "append", shards=sys.argv[1], level=1) as writer:
    for n in range(1000):
        writer.put(None, {"n": n})
"""
READ = """
import larder
batches = larder.open("data").batches(100, shuffle=True, convert={"n": larder.Conversion("float64")})
assert sum(batch["n"].sum() for batch in batches) == 2 * sum(range(1000))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--torch", action="store_true")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        venv.create(Path(scratch, "venv"), with_pip=True)
        scripts = Path(scratch, "venv", "Scripts" if os.name == "nt" else "bin")
        clean = {name: value for name, value in os.environ.items() if not name.startswith(("LARDER_", "PYTHON"))}

        def run(program: str, *arguments: str | Path, path: str = "") -> None:
            subprocess.run([scripts / program, *arguments], cwd=scratch, env=clean | {"PATH": path}, check=True)

        packages = [args.wheel.resolve(), *(["torch"] if args.torch else [])]
        run("python", "-m", "pip", "install", "--quiet", *packages, path=os.environ["PATH"])
        run("python", "-c", WRITE, "a")
        run("python", "-c", WRITE, "b")
        run("python", "-c", READ)
        run("larder", "verify", "data")
        if args.torch:
            run("python", EXAMPLE, "live")


if __name__ == "__main__":
    main()
