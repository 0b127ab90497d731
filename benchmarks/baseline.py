"""Whole jobs against another commit: its demo, that job again, and its flickr8k-figure4 once the features are there.

Both commits run the other's job files, so that they do the same work. Figure 4 needs Flickr8k in NOVELCAP_DATA.
"""

import json
import os
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks import jobs
from benchmarks.measure import report, report_times
from benchmarks.options import BASELINE, is_tiny, sized

DATA = Path(os.environ.get("NOVELCAP_DATA", "data")).resolve()
# The least that a job can do once it has its features.
_FEATURES_ONLY = [
    "name=features",
    "evaluate.test=none",
    *(f"{section}.max_steps=1" for section in ("detector.train", "text.train", "train")),
]


@dataclass(frozen=True)
class Commit:
    novelcap: list[str]
    workspace: Path

    def run(self, job: Path, *overrides: str) -> float:
        places = ["--workspace", str(self.workspace), "--data", str(DATA), "--address", "local"]
        return jobs.run([*self.novelcap, "run", str(job), *overrides, *places, *sized([], ["--smoke"])])

    def test_rows(self, job: Path) -> list[dict]:
        (path,) = self.workspace.glob(f"reports/{job.stem}*/results.json")
        rows = [row for row in json.loads(path.read_text())["rows"] if row["split"] == "test"]
        return sorted(rows, key=lambda row: row["params"]["model.lambda"])


def demo(ours: Commit, theirs: Commit, job: Path) -> None:
    if not is_tiny():
        # Downloads the backbone, in a workspace that is not used again.
        Commit(ours.novelcap, ours.workspace.with_name("first")).run(job, "--smoke")
    report_times("the demo's job", ours.run(job), theirs.run(job), 1.6)
    again = [(ours.run(job), theirs.run(job)) for _ in range(sized(5, 1))]
    report_times("a finished job, run again", *map(statistics.median, zip(*again, strict=True)), 2.5)


def figure4(ours: Commit, theirs: Commit, job: Path) -> None:
    for commit in (ours, theirs):
        commit.run(job.with_name("flickr8k-base.yaml"), *_FEATURES_ONLY)
    report_times("flickr8k-figure4, with its features there", ours.run(job), theirs.run(job), 1.5)
    pairs = list(zip(ours.test_rows(job), theirs.test_rows(job), strict=True))
    for metric in ("f1_average", "cider"):
        largest = max(abs(new["metrics"][metric] - old["metrics"][metric]) for new, old in pairs)
        within = all(
            old["intervals"][metric][0] <= new["metrics"][metric] <= old["intervals"][metric][1] for new, old in pairs
        )
        figures = f"at most {largest:.2f} from the baseline's, over {len(pairs)} values of lambda"
        report(f"its test {metric}", figures, "", "within the baseline's 95% intervals", within)


def main() -> None:
    if BASELINE not in os.environ:
        print("baseline: skipped, since no --baseline checkout is given")
        return
    checkout = Path(os.environ[BASELINE])
    with tempfile.TemporaryDirectory() as name:
        ours = Commit(jobs.NOVELCAP, Path(name) / "ours")
        # An inherited PYTHONPATH could make it run our source.
        command = ["env", "-u", "PYTHONPATH", str(checkout / ".venv" / "bin" / "novelcap")]
        theirs = Commit(command, Path(name) / "theirs")
        demo(ours, theirs, checkout / "jobs" / "demo.yaml")
        if (DATA / "flickr8k").is_dir():
            figure4(ours, theirs, checkout / "jobs" / "flickr8k-figure4.yaml")
        else:
            print(f"flickr8k-figure4: skipped, since there is no {DATA / 'flickr8k'}; set NOVELCAP_DATA")


if __name__ == "__main__":
    main()
