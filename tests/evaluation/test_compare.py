import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import novelcap
from novelcap.cli.main import app
from novelcap.commands.compare import name_systems
from novelcap.errors import UserError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
THINGS = [f"{colour} {thing}" for colour in ("red", "blue", "old", "big") for thing in ("bus", "dog", "kite", "boat")]
REFERENCES = {key: [f"a {thing} by the sea", f"one {thing} outside"] for key, thing in enumerate(THINGS)}
GOOD = {key: f"a {thing} outside" for key, thing in enumerate(THINGS)}
BAD = dict.fromkeys(GOOD, "a thing on a thing on a thing")


@pytest.fixture
def files(write_captions):
    return (
        write_captions("refs.json", REFERENCES, {}),
        write_captions("good.json", GOOD),
        write_captions("<b>.json", BAD),
    )


def test_the_command_prints_a_table_and_paired_tests_and_writes_the_report(files, tmp_path):
    references, good, bad = map(str, files)
    arguments = ["--references", references, "--results", good, "--results", bad, "--human"]
    done = CliRunner().invoke(app, ["compare", *arguments, "--workspace", str(tmp_path / "workspace")])
    assert done.exit_code == 0, done.exception
    assert any(
        line.startswith("good - <b>") and "CIDEr" in line and line.endswith("< 0.002")
        for line in done.stdout.splitlines()
    )
    assert "Repeated phrases" in done.stdout
    page = Path(done.stdout.rpartition("Report: ")[2].strip())
    assert "&lt;b&gt;" in page.read_text()
    table = novelcap.load_results(page.parent)
    assert table[["name", "track"]].to_numpy().tolist() == [["good", "open"], ["<b>", "open"], ["Human", "human"]]
    gallery = json.loads((page.parent / "details.json").read_text())["gallery"]
    assert gallery["models"] == ["good", "<b>"]


def test_each_row_has_the_scores_of_its_file_and_every_metric_a_test(files):
    references, good, bad = files
    found = novelcap.compare(references, [good, bad], ["bus"])
    assert [row["metrics"] for row in found["rows"]] == [
        novelcap.score(references, each, ["bus"]) for each in (good, bad)
    ]
    tests = {test["metric"]: test for test in found["tests"]}
    assert tests.keys() == found["rows"][0]["metrics"].keys() == found["rows"][0]["intervals"].keys()
    assert (tests["repeated_phrases"]["difference"], tests["empty"]["p"]) == (-100, 1)
    assert found["report"] is None


def test_files_of_one_name_are_seeds_whose_spread_counts(files):
    references, good, bad = files
    found = novelcap.compare(references, {"unsteady": [good, bad], "bad": bad}, tracks={"bad": "closed"})
    assert [(row["name"], row["track"], len(row["files"])) for row in found["rows"]] == [
        ("unsteady", "open", 2),
        ("bad", "closed", 1),
    ]
    (test,) = (test for test in found["tests"] if test["metric"] == "cider")
    assert test["difference"] > 50 and test["p"] > 0.05


def test_only_the_images_that_all_have_are_compared(files, write_captions):
    references, good, _ = files
    found = novelcap.compare(references, [good, write_captions("few.json", dict(list(GOOD.items())[:5]))], subset=True)
    assert found["images"] == 5
    assert found["rows"][0]["metrics"] == found["rows"][1]["metrics"]


def test_a_report_never_goes_among_other_files(files, tmp_path):
    references, good, bad = files
    before = sorted(tmp_path.iterdir())
    with pytest.raises(UserError, match="holds other files"):
        novelcap.compare(references, [good, bad], out=tmp_path)
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["a/x.json", "b/y.json"], ["x", "y"]),
        (["a/results.json", "b/results.json"], ["a/results", "b/results"]),
        (["x.json", "x.csv"], ["x.json", "x.csv"]),
        (["x.json", "x.json"], ["x (1)", "x (2)"]),
    ],
)
def test_files_get_distinct_names(paths, names):
    assert [system.name for system in name_systems(list(map(Path, paths)), [], [])] == names


@pytest.mark.parametrize(
    ("names", "tracks", "message"),
    [
        (["a"], [], "--name once for each"),
        ([], ["open", "closd"], "Did you mean 'closed'"),
        (["a", "a"], ["open", "paper"], "one track"),
    ],
)
def test_wrong_names_and_tracks_are_refused(names, tracks, message):
    with pytest.raises(UserError, match=message):
        name_systems([Path("x.json"), Path("y.json")], names, tracks)
