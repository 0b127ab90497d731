"""`python -m benchmarks [NAME...]` runs each benchmark in a process of its own."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.options import BASELINE, TINY

SPEED = ("extraction", "training", "decoding", "scoring", "trials", "sweep", "tune", "baseline")
SCALE = ("growth", "features", "memory", "reading", "full_shapes")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Run on an otherwise idle machine.")
parser.add_argument("names", nargs="*", help=f"any of {', '.join(SPEED + SCALE)} [all]")
parser.add_argument("--baseline", type=Path, metavar="DIR", help="a checkout of another commit, with its own .venv")
parser.add_argument("--tiny", action="store_true", help="only show that they run; the figures mean nothing")
arguments = parser.parse_args()
names = arguments.names or SPEED + SCALE
if unknown := set(names) - {*SPEED, *SCALE}:
    parser.error(f"there is no benchmark {min(unknown)}")
if arguments.baseline:
    if not (arguments.baseline / ".venv" / "bin" / "novelcap").exists():
        parser.error(f"{arguments.baseline} has no .venv/bin/novelcap; run `make .venv/ready` there")
    os.environ[BASELINE] = str(arguments.baseline.resolve())
if arguments.tiny:
    os.environ[TINY] = "1"
failed = [name for name in names if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode]
sys.exit(f"These benchmarks failed: {', '.join(failed)}" if failed else 0)
