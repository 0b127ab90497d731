"""`make test-gpu`: the CUDA tests, then the benchmarks that need neither Ray nor MLflow, then their table."""

import argparse
import os
import subprocess
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path

import torch

from benchmarks import measure
from benchmarks.options import TINY

TESTS = Path(__file__).parents[1] / "tests" / "gpu"
BENCHMARKS = ("training", "vgg", "decoding", "full_shapes")
LIMIT_MINUTES = 8


def run_tests() -> bool:
    # The suite's own conftest.py and settings import what a bare GPU machine lacks.
    options = ["-q", "--confcutdir", TESTS, "-o", "filterwarnings=", "-p", "no:cacheprovider"]
    return subprocess.run([sys.executable, "-m", "pytest", TESTS, *options]).returncode == 0


def run_benchmark(name: str) -> bool:
    """A failure leaves the others their turn, since time on a GPU may be short."""
    try:
        import_module(f"benchmarks.{name}").main()
    except Exception:
        traceback.print_exc()
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu")
    parser.add_argument("--tiny", action="store_true", help="only show that it runs, on a CPU if need be")
    if parser.parse_args().tiny:
        os.environ[TINY] = "1"
    elif not torch.cuda.is_available():
        from novelcap.checks.cuda import cuda_problem

        sys.exit(f"There is no GPU to test. {cuda_problem()} To try this on the CPU, pass BENCH_ARGS=--tiny.")
    started = time.perf_counter()
    passed = {"the tests": run_tests()} | {name: run_benchmark(name) for name in BENCHMARKS}
    minutes = (time.perf_counter() - started) / 60
    measure.report("all of this", f"{minutes:.1f} min", "", f"{LIMIT_MINUTES} min", minutes < LIMIT_MINUTES)

    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "the CPU"
    print(f"\n`make test-gpu` on {device}, with PyTorch {torch.__version__} and generated data:\n")
    print("| what | figures | result | target |\n|---|---|---|---|")
    for line in measure.REPORTED:
        print(f"| {' | '.join(line)} |")
    if failed := [name for name, fine in passed.items() if not fine]:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
