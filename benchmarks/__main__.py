"""`python -m benchmarks [NAME...]` runs each benchmark in a process of its own."""

import argparse
import os
import subprocess
import sys

from benchmarks.options import TINY

SPEED = ("extraction", "vgg", "detector_batch", "training", "decoding", "scoring", "trials", "sweep", "tune")
SCALE = ("growth", "features", "memory", "reading", "full_shapes")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Run on an otherwise idle machine.")
parser.add_argument("names", nargs="*", help=f"any of {', '.join(SPEED + SCALE)} [all]")
parser.add_argument("--tiny", action="store_true", help="only show that they run; the figures mean nothing")
arguments = parser.parse_args()
names = arguments.names or SPEED + SCALE
unknown = set(names) - {*SPEED, *SCALE}
if unknown:
    parser.error(f"there is no benchmark {min(unknown)}")
if arguments.tiny:
    os.environ[TINY] = "1"
failed = [name for name in names if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode]
sys.exit(f"These benchmarks failed: {', '.join(failed)}" if failed else 0)
