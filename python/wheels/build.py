"""Builds a wheel that holds the `larder` command for each platform. It needs Go and pip, on any system.

python python/wheels/build.py dist
python python/wheels/build.py dist --only linux/amd64
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

# Without cgo the command links no C library, so one Linux wheel serves glibc and musl. Go itself needs macOS 12.
PLATFORMS = {
    "linux/amd64": "manylinux_2_17_x86_64.musllinux_1_1_x86_64",
    "linux/arm64": "manylinux_2_17_aarch64.musllinux_1_1_aarch64",
    "darwin/amd64": "macosx_12_0_x86_64",
    "darwin/arm64": "macosx_12_0_arm64",
    "windows/amd64": "win_amd64",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the wheels go")
    parser.add_argument("--only", nargs="+", choices=PLATFORMS, default=PLATFORMS, help="the platforms to build for")
    args = parser.parse_args()

    package = Path(__file__).resolve().parents[1]
    for target in args.only:
        system, processor = target.split("/")
        settings = {"GOOS": system, "GOARCH": processor, "CGO_ENABLED": "0", "LARDER_WHEEL": PLATFORMS[target]}
        command = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", str(args.folder), str(package)]
        subprocess.run(command, env=os.environ | settings, check=True)


if __name__ == "__main__":
    main()
