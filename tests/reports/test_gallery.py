"""The gallery, on a job whose best row is perfect while two others have misses and false alarms."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from selenium.webdriver.common.by import By

import novelcap
from helpers import Project
from novelcap.config.loader import load_job
from novelcap.data.protocols import BENCHMARKS
from novelcap.data.readers.common import Photo
from novelcap.evaluation.benchmark import Benchmark
from novelcap.evaluation.job_results import JobResults
from novelcap.evaluation.predictions import Predictions
from novelcap.evaluation.run_result import RunResult, Scores
from novelcap.planning.planner import Planner
from novelcap.reports.folder import write_results
from novelcap.reports.gallery import build_gallery
from novelcap.reports.render import render
from novelcap.reports.results_file import with_caption_files
from novelcap.reports.tables import main_tables
from novelcap.storage.files import write_json
from reports.examples import finish
from reports.screen import assert_self_contained, choose, in_view, show, texts

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Job:
    """`Misses` and `Alarms` are `Perfect` but for a few test images, whose ids are in `missed` and `alarmed`."""

    ROWS = ("Perfect", "Misses", "Alarms")

    def __init__(self, project):
        self.project, self.folder = project, project.report()
        dataset = Planner(load_job(project.job()).job, project.cache, project.data).dataset
        rows = {"Human": {"model.kind": "human"}} | {name: {"predictions": {}} for name in self.ROWS}
        for split in ("val", "test"):
            photos = [dataset.photos[index] for index in dataset.evaluation_indices(split)]
            perfect = {photo.id: photo.captions[0] for photo in photos}
            self.missed = [key for key, text in perfect.items() if "star" in text.split()][:2]
            self.alarmed = [key for key, text in perfect.items() if "ring" not in text][-3:]
            misses = perfect | {key: perfect[key].replace("star", "thing") for key in self.missed}
            alarms = perfect | {key: perfect[key] + " and a ring" for key in self.alarmed}
            for name, captions in zip(self.ROWS, (perfect, misses, alarms), strict=True):
                write_json(project.data / f"{name}-{split}.json", Predictions(captions).records())
                rows[name]["predictions"][split] = str(project.data / f"{name}-{split}.json")
        finish(project, project.job(rows=rows))


@pytest.fixture(scope="module")
def job(tmp_path_factory, scenes):
    return Job(Project(tmp_path_factory.mktemp("gallery"), scenes))


def shown_ids(browser, within="#gallery"):
    return texts(browser, f"{within} figcaption")


def per_image(folder, row):
    return pd.read_csv(folder / f"per-image/{row}-test.csv", dtype={"image_id": str}, index_col="image_id")


def test_the_errors_of_a_row_that_is_not_the_best_are_shown(job, browser):
    show(browser, job.folder)
    choose(browser, model="Perfect", outcome="miss")
    assert shown_ids(browser) == []
    assert "0 misses, 0 false alarms" in texts(browser, "#totals")[0]
    choose(browser, model="Misses", object="star")
    assert sorted(shown_ids(browser)) == sorted(job.missed)
    assert "2 misses" in texts(browser, "#totals")[0]
    choose(browser, model="Alarms", object="ring", outcome="false alarm")
    assert sorted(shown_ids(browser)) == sorted(job.alarmed)
    assert_self_contained(browser)


def test_two_rows_show_where_each_beats_the_other(job, browser):
    show(browser, job.folder)
    choose(browser, model="Misses", rival="Alarms")
    assert texts(browser, ".side h3") == ["Where Misses beats Alarms", "Where Alarms beats Misses"]
    assert sorted(shown_ids(browser, ".side:first-child")) == sorted(job.alarmed)
    assert sorted(shown_ids(browser, ".side:last-child")) == sorted(job.missed)
    assert re.findall(r"\d+", texts(browser, "#totals")[0]) == ["3", "2"]
    choose(browser, object="star")
    assert (shown_ids(browser, ".side:first-child"), len(shown_ids(browser))) == ([], 2)

    choose(browser, model="Perfect", measure="CIDEr")
    lead = per_image(job.folder, "perfect")["cider"] - per_image(job.folder, "alarms")["cider"]
    assert shown_ids(browser, ".side:first-child") == lead[lead > 0].sort_values(ascending=False).index.tolist()
    assert re.findall(r"\d+", texts(browser, "#totals")[0]) == ["3", "0"]
    assert texts(browser, ".score")[0] == f"CIDEr {per_image(job.folder, 'perfect')['cider'][lead.idxmax()]:.1f}"


def test_the_human_row_comes_last_and_the_paired_test_does_not_open_on_it(job, browser):
    show(browser, job.folder)
    assert texts(browser, "#table-test th[scope=row]") == [*job.ROWS, "Human"]
    opened = browser.execute_script("return [first, second].map((menu) => menu.selectedOptions[0].text)")
    assert opened[0] == "Perfect"
    assert opened[1] in job.ROWS


@pytest.mark.parametrize("width", [390, 1280])
def test_a_changed_menu_leads_to_the_start_of_the_new_list(job, browser, width):
    show(browser, job.folder, width, 720)
    browser.find_element(By.CSS_SELECTOR, "#gallery button").click()
    browser.execute_script("scrollTo(0, document.body.scrollHeight)")
    browser.execute_script("outcome.value = 'hit'; outcome.dispatchEvent(new Event('change'))")
    assert in_view(browser, "#gallery figcaption")[0] == shown_ids(browser)[0]
    assert in_view(browser, "#totals")
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width


def test_each_images_scores_are_in_the_report_and_average_to_the_table(job):
    for row in job.project.results()["rows"]:
        scores = pd.read_csv(job.folder / "per-image" / Path(row["captions"]).with_suffix(".csv").name)
        assert scores["cider"].mean() == pytest.approx(row["metrics"]["cider"], abs=1e-3)


def test_compare_has_the_same_gallery(job, tmp_path):
    files = {name: job.project.data / f"{name}-test.json" for name in job.ROWS}
    novelcap.compare(job.folder / "references/test.json", files, ["star", "ring"], out=tmp_path / "out")
    ours, jobs = (json.loads((f / "details.json").read_text())["gallery"] for f in (tmp_path / "out", job.folder))
    assert ours["wins"] == jobs["wins"]
    assert ours["wins"]["1,2"]["objects"] == {"ring": 3}
    assert len(pd.read_csv(tmp_path / "out/per-image/misses-results.csv")) == len(per_image(job.folder, "misses"))


def test_the_page_stays_under_15_mb_with_many_rows_and_photos_that_do_not_compress(tmp_path):
    rng, objects = np.random.default_rng(0), BENCHMARKS.find("heldout-coco").objects
    Image.fromarray(rng.integers(256, size=(200, 200, 3), dtype=np.uint8)).save(tmp_path / "noise.jpg")

    def sentence():
        return f"a {rng.choice(objects).name} that stands in the middle of a very large room"

    photos = [Photo(str(key), "noise.jpg", [sentence()] * 5) for key in range(1200)]
    runs = []
    for name in "ABCDEFGHIJKL":
        captions = Predictions({photo.id: sentence() for photo in photos})
        values = {photo.id: {"cider": rng.random()} for photo in photos}
        scores = Scores({"cider": 1.0}, per_image=values.copy, predictions=lambda captions=captions: captions)
        runs.append(RunResult(name, name, "noc", "paper", {}, in_table=True, splits={"test": scores}))
    results = JobResults("generated", "heldout-coco", with_caption_files(runs))
    gallery = build_gallery(main_tables(results)[0], Benchmark("generated", photos, objects, root=tmp_path))
    write_results(tmp_path, results, gallery)
    render(tmp_path)

    assert 9e6 < (tmp_path / "index.html").stat().st_size < 15e6
    for row in range(len(runs)):
        shown = {tuple(outcome) for photo in gallery["photos"] for outcome in photo["captions"][row]["outcomes"]}
        assert len(shown) == 3 * len(objects)
