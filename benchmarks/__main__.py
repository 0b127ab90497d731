"""`python -m benchmarks [NAME...]` runs each benchmark in a process of its own."""

import argparse
import subprocess
import sys

SPEED = ("extraction", "training", "decoding", "scoring", "trials", "sweep")
SCALE = ("growth", "features", "memory")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Run on an otherwise idle machine.")
parser.add_argument("names", nargs="*", help=f"any of {', '.join(SPEED + SCALE)} [all]")
names = parser.parse_args().names or SPEED + SCALE
if unknown := set(names) - {*SPEED, *SCALE}:
    parser.error(f"there is no benchmark {min(unknown)}")
sys.exit(max(subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode != 0 for name in names))
