"""The report's page in Chromium."""

import json
import re

import pytest
from selenium.webdriver.common.by import By

from helpers import cached_project
from novelcap.reports.render import render
from reports.examples import TABLE1_ROWS, finish, like_table1, made_up, write_report
from reports.screen import assert_self_contained, choose, in_view, show, texts, wait_for

LRCN, NOC, LSTM_C = TABLE1_ROWS[0], TABLE1_ROWS[3], TABLE1_ROWS[5]


def row_on_test(project, name):
    return next(row for row in project.results()["rows"] if (row["row"], row["split"]) == (name, "test"))


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A report with seven rows, eight objects and three seeds."""
    return write_report(tmp_path_factory.mktemp("large"), like_table1(seeds=(0, 1, 2)))


def test_the_paired_test_and_the_gallery_follow_their_menus_after_back(swept, browser):
    def shown():
        return texts(browser, "#verdict tr"), texts(browser, "article figcaption"), texts(browser, "#totals")

    show(browser, swept.report())
    at_first = shown()
    choose(browser, first=LRCN, second=NOC, object="star", outcome="miss", model=LRCN)
    chosen = shown()
    assert all(before != after for before, after in zip(at_first, chosen, strict=True))
    assert chosen[0][0].startswith(f"F1 −{row_on_test(swept, NOC)['metrics']['f1_average']:.1f} [")
    assert all("miss: star" in text for text in texts(browser, "article .chosen"))
    assert_self_contained(browser)

    # An unload handler keeps the page out of the browser's cache, so that Back loads it anew and fills in the menus.
    browser.execute_script("window.kept = true; addEventListener('unload', () => {})")
    browser.get((swept.report() / "results.json").as_uri())
    browser.back()

    assert browser.execute_script("return [window.kept, first.value, outcome.value]") == [None, "0", "miss"]
    assert wait_for(browser, lambda: shown() == chosen)


def test_the_gallery_counts_the_whole_split_and_shows_the_objects_own_score(swept, browser):
    show(browser, swept.report())
    for name in (LRCN, NOC):
        for each in row_on_test(swept, name)["objects"]:
            choose(browser, model=name, object=each["object"])
            counts = [each["hits"], each["positives"] - each["hits"], each["false_alarms"]]
            assert list(map(float, re.findall(r"\d+", texts(browser, "#totals")[0]))) == counts
            scores = texts(browser, ".detected")
            assert len(scores) == len(texts(browser, "article")) > 0
            assert all(re.search(rf"{each['object']} [01]\.\d\d ·", text) for text in scores)
    assert browser.find_elements(By.CSS_SELECTOR, "#gallery .word[title$='copied']")


@pytest.mark.parametrize(("width", "height"), [(390, 844), (1440, 900)])
def test_names_and_headline_metrics_are_on_the_first_screen(large, browser, width, height):
    show(browser, large, width, height)
    assert in_view(browser, "#table-test thead th")[:4] == ["Model", "F1", "METEOR", "CIDEr"]
    names = in_view(browser, "#table-test tbody th")
    assert names == [*TABLE1_ROWS[:-1], f"{TABLE1_ROWS[-1]} (λ=0.2) best on validation"]
    expected = [f"{value:.1f}" for f1 in range(10, 80, 10) for value in (f1 + 1, 20 + f1 / 10, 101 + f1)]
    assert in_view(browser, "#table-test .headline .value") == expected
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width


def test_on_a_phone_the_verdict_fits_beside_long_names_and_large_differences(tmp_path, browser):
    show(browser, write_report(tmp_path, made_up({"A": 10.0, "B": 900.0})), 390, 844)
    browser.find_element(By.ID, "every-metric").click()
    browser.execute_script(
        "verdict.rows[1].cells[0].textContent = 'out-domain Repeated_phrases'; paired.scrollIntoView()"
    )
    assert in_view(browser, "#verdict td:last-child") == ["better"] * 4


def test_on_a_phone_the_verdict_is_in_view_and_names_stay_as_a_table_scrolls(large, browser):
    show(browser, large, 390, 844)
    choose(browser, first=LSTM_C, second=TABLE1_ROWS[4])
    browser.execute_script("paired.scrollIntoView()")
    assert in_view(browser, "#verdict td:last-child")[:2] == ["better", "within noise"]
    browser.execute_script("objects.scrollIntoView(); objects.parentElement.scrollLeft = 10000")
    assert in_view(browser, "#objects tbody th")[:2] == ["bench", "boat"]
    assert in_view(browser, "#objects thead th")[-1].startswith(TABLE1_ROWS[-1])


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_follows_the_readers_colour_scheme(swept, browser, scheme):
    show(browser, swept.report(), scheme=scheme)
    body = browser.find_element(By.TAG_NAME, "body")
    page, ink = (int(re.search(r"\d+", body.value_of_css_property(name))[0]) for name in ("background-color", "color"))
    assert (page - ink if scheme == "light" else ink - page) > 180


def luminance(colour):
    channels = [int(value) / 255 for value in re.findall(r"\d+", colour)[:3]]
    linear = [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_wholly_copied_word_has_the_contrast_that_wcag_asks_of_text(swept, browser, scheme):
    show(browser, swept.report(), scheme=scheme)
    for word in browser.find_elements(By.CSS_SELECTOR, ".word")[:2]:  # the legend's, and a caption's
        browser.execute_script("arguments[0].style.setProperty('--copied', 1)", word)
        darker, lighter = sorted(luminance(word.value_of_css_property(name)) for name in ("color", "background-color"))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5


def test_imagenet_with_failed_trials_and_a_pareto_front(table, tmp_path, browser):
    project = cached_project(table, tmp_path)
    changes = project.add_classes()
    space = {"decode.lambda": {"grid": [0.5]}, "decode.method": {"choices": ["greedy", "constrained"]}}
    sweep = {"space": project.space(space), "objectives": ["f1_average", "accuracy"]}
    project.compute(job := project.job(changes, rows={"LSTM-C": {"sweep": sweep}}))
    project.space(space | {"model.kind": {"choices": ["lstm_c", "lrcn"]}})  # LRCN has no lambda to replace
    finish(project, job)
    results = project.results()

    show(browser, project.report(), height=2400)

    assert "protocol imagenet" in texts(browser, ".subtitle")[0]
    assert in_view(browser, "#table-test th.headline") == ["Novel", "F1", "Accuracy"]
    assert texts(browser, "#objects tbody th") == ["king crab", "wombat"]
    assert texts(browser, "#failed summary") == ["2 runs failed"]
    browser.find_element(By.CSS_SELECTOR, "#failed summary").click()
    causes = [
        re.search("model.kind=lrcn.*trial (.): .*this model has none", text) for text in texts(browser, "#failed p")
    ]
    assert [cause[1] for cause in causes] == ["1", "3"]
    trials = texts(browser, ".trials tbody tr")
    assert ["failed" in text for text in trials] == [False, True] * 2
    front = [int(text.split()[-1]) for text in trials if "Pareto" in text]
    assert front == results["sweeps"][0]["pareto"] == [2]
    assert browser.find_element(By.CSS_SELECTOR, "img[alt='Pareto front']").get_property("naturalWidth") > 0
    assert texts(browser, ".references")[0].startswith("class: ")
    assert_self_contained(browser)


def test_hostile_captions_and_names_stay_text(swept, tmp_path, browser):
    script = "</script><script>document.title='run'</script><img src=x onerror=alert(1)>'\""
    for file in ("results.json", "details.json"):
        text = (swept.report() / file).read_text().replace('"description": ""', '"description": "star"')
        # An object's name is also a word of its captions and references.
        for name in ("star", TABLE1_ROWS[-1]):
            hostile = json.dumps(script + name)[1:-1]
            text = re.sub(rf'(?<=[" /]){re.escape(name)}(?=[" .])', lambda _, hostile=hostile: hostile, text)
        (tmp_path / file).write_text(text)
    render(tmp_path)

    show(browser, tmp_path)
    choose(browser, object=f"{script}star")

    assert browser.title == "tiny · novelcap"
    for selector in (".subtitle", "#table-test", "#objects", "#first", "#sweep-1 h2", ".references", ".caption .badge"):
        assert script in " ".join(texts(browser, selector)), selector
    assert_self_contained(browser)
