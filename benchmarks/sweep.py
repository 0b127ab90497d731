"""An 11-point lambda sweep from an empty workspace, against the shared stages once and 11 bare trainings."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks import generated, jobs
from benchmarks.measure import report, timed
from benchmarks.options import sized


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        data = generated.captioned(Path(name) / "data", sized(8000, 200), 2600)
        job = generated.job_file(Path(name), "sweep", data=data, sweep={"space": "lambda.yaml"})
        ours = jobs.run(jobs.command(job))
        bare, scores = timed(lambda: list(jobs.bare_trials(job)))
        # The two use other numbers of threads, which round differently.
        np.testing.assert_allclose([row["selection"] for row in jobs.results(job)], scores, atol=1)
    report(
        "an 11-point sweep", f"{ours:.0f} s against {bare:.0f} s", f"{ours / bare:.2f}x", "1.15x", ours <= 1.15 * bare
    )


if __name__ == "__main__":
    main()
