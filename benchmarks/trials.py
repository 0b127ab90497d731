"""What the platform adds to each trial, and how long the commands take that have nothing to compute."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import generated, jobs
from benchmarks.measure import report
from benchmarks.options import sized

TRIALS = sized(8, 2)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "space.yaml").write_text(f"model.lambda: {{grid: {[at / 10 for at in range(TRIALS)]}}}")
        # One trial at a time and a few steps each, so that nothing hides the platform's share.
        job = generated.job_file(
            folder,
            "trials",
            data=generated.captioned(folder / "data", sized(8000, 200), 2600),
            text={"train": {"max_steps": 10}},
            train={"max_steps": 10},
            sweep={"space": "space.yaml", "concurrency": 1},
        )
        with subprocess.Popen(jobs.command(job), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
            ends = [time.perf_counter() for line in run.stderr if ": val F1" in line]
        assert (run.returncode, len(ends)) == (0, TRIALS)
        bare_ends, scores = zip(*((time.perf_counter(), score) for score in jobs.bare_trials(job)), strict=True)
        np.testing.assert_allclose([row["selection"] for row in jobs.results(job)], scores, atol=0.1)
        ours, bare = np.diff(ends).mean(), np.diff(bare_ends).mean()
        report("a trial", f"{ours:.1f} s against {bare:.1f} s bare", f"{ours - bare:+.1f} s", "3 s", ours - bare <= 3)
        for what, arguments, target in (
            ("novelcap --help", [*jobs.NOVELCAP, "--help"], 0.5),
            (f"a finished job of {TRIALS} trials, run again", jobs.command(job), 10),
        ):
            seconds = np.median([jobs.run(arguments) for _ in range(sized(5, 1))])
            report(what, f"{seconds:.2f} s", "", f"{target} s", seconds < target)


if __name__ == "__main__":
    main()
