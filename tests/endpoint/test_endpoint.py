"""An endpoint row against a mock server, whose answers are made up."""

import re
import threading
import traceback
from dataclasses import replace

import pytest
from PIL import Image

import novelcap
from novelcap.config.loader import load_job
from novelcap.driver.prepare import prepare
from novelcap.endpoint.client import EndpointError
from novelcap.errors import UserError
from novelcap.stages.runner import Runner

KEY = "sk-made-up-0123456789"


def row(server, **options):
    return {"model.kind": "endpoint", "model.options": {"name": "vlm", "url": server.url} | options}


def stage_of(project, server, **options):
    return project.plan(row(server, **options)).captions["val"]


def computed(project, server, **options):
    stage = stage_of(project, server, **options)
    Runner().compute(stage)
    return stage


def test_a_job_scores_the_answers_and_keeps_the_key_to_itself(project, server, in_process, monkeypatch, cli):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    answers = [server.completion(None, refusal="No."), server.completion(f"Your key is {KEY}.")]
    server.reply = lambda number: answers[number] if number < 2 else server.completion("A red star.")
    job = project.job(row(server), seeds=[0, 1])
    images = sum(len(stage.rows) for stage in project.plan(row(server)).captions.values())

    status, estimate, errors = cli(project, "check", job, "--estimate")
    assert (status, server.requests) == (0, []), errors
    assert sum(map(int, re.findall(r"(\d+) requests", estimate))) == images
    status, output, errors = cli(project, "run", job)

    assert status == 0, errors
    assert len(server.requests) == images
    assert {request["authorization"] for request in server.requests} == {f"Bearer {KEY}"}
    results = novelcap.load_results("tiny", workspace=project.workspace)
    assert results[["row", "model", "track"]].values.tolist() == [["vlm", "endpoint", "open"]] * 2
    assert results["f1/star"].min() > 0
    assert "were refused" in output + errors
    assert "were refused" in (project.report() / "index.html").read_text()
    files = [path for path in project.workspace.rglob("*") if path.is_file()]
    assert [path for path in files if KEY.encode() in path.read_bytes()] == []
    assert KEY not in output + errors


def test_the_request_holds_the_upright_photo_at_its_size_and_the_prompt(project, server):
    stage = stage_of(project, server)
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "a camera"
    Image.new("RGB", (400, 200)).save(stage.dataset.path(stage.rows[0]), "JPEG", exif=exif, comment="private")

    computed(project, server, image_size=100, prompt="Say it.", temperature=None, extra={"seed": 3}, concurrency=1)

    first = server.requests[0]
    assert (first["photo"].size, dict(first["photo"].getexif())) == ((50, 100), {})
    assert "comment" not in first["photo"].info
    assert [first[name] for name in ("model", "prompt", "max_tokens", "seed")] == ["vlm", "Say it.", 256, 3]
    assert (first["path"], "temperature" in first) == ("/v1/chat/completions", False)


def test_no_photo_is_asked_about_twice_unless_the_question_changes(project, server):
    server.reply = lambda number: server.error(500, "down") if number == 5 else server.completion("A star.")
    with pytest.raises(EndpointError, match="answered 500: down"):
        computed(project, server, retries=0, concurrency=1)
    stage = computed(project, server, concurrency=2)
    images = len(stage.rows)
    assert len(server.requests) == images + 1

    stage.entry.remove()
    assert computed(project, server).captions()[1] == ["A star."] * images
    assert len(server.requests) == images + 1

    assert len(stage_of(project, server, prompt="Another.").unanswered()) == images
    project.cache = replace(project.cache, recompute=frozenset(["captions"]), opened=float("inf"))
    assert len(stage_of(project, server).unanswered()) == images


def test_as_many_requests_are_open_as_concurrency_allows(project, server):
    together = threading.Barrier(3, timeout=60)

    def reply(number):
        if number < 6:
            together.wait()
        return server.completion("A star.")

    server.reply = reply
    computed(project, server, concurrency=3)
    assert server.most_open == 3


def test_a_busy_server_is_asked_again_when_it_says(project, server, monkeypatch):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    busy = [server.error(429, "slow down", retry_after="7"), server.error(503, "loading", retry_after="11")]
    server.reply = lambda number: busy[number] if number < 2 else server.completion("A star.")
    stage = computed(project, server, concurrency=1)
    assert waits == [7, 11]
    assert stage.captions()[1] == ["A star."] * len(stage.rows)


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (401, {"error": {"message": f"Bad key {KEY}"}}, "does not accept the key in OPENAI_API_KEY"),
        (404, {"error": {"message": "No such model."}}, "404: No such model. Check that it serves 'vlm'"),
        (400, {"error": {"message": f"No images for {KEY}"}}, r"400: No images for \*\*\*"),
        (200, "<html>Welcome</html>", "no chat completion"),
    ],
)
def test_a_lasting_failure_ends_it_at_once(project, server, monkeypatch, status, body, message):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.reply = lambda number: (status, body, {})
    with pytest.raises(EndpointError, match=message) as caught:
        computed(project, server, concurrency=2)
    assert len(server.requests) <= 2
    assert KEY not in "".join(traceback.format_exception(caught.value))


def test_a_server_that_has_stopped(project, server):
    server.shutdown()
    server.server_close()
    with pytest.raises(EndpointError, match="cannot be reached"):
        computed(project, server, retries=0)


def test_faulty_answers_are_counted_and_reasoning_is_not_scored(project, server):
    cases = [
        (server.completion("<think>A ring?</think>A star."), "A star."),
        (server.completion("A star.", reasoning_content="A ring?"), "A star."),
        (server.completion([{"type": "thinking", "thinking": "Ring"}, {"type": "text", "text": "A star."}]), "A star."),
        (server.completion("<think>A ring, or", "length"), ""),
        (server.completion("Perhaps a ring, or", "length"), ""),
        (server.completion("A ring?</think>A star on a", "length"), "A star on a"),
        (server.completion(None, refusal="No."), ""),
        (server.error(400, "Not this photo.", "content_filter"), ""),
        (server.completion("I'm sorry, I can't help."), "I'm sorry, I can't help."),
        (server.completion(" "), ""),
    ]
    server.reply = lambda number: cases[number][0] if number < len(cases) else server.completion("A wall.")
    stage = computed(project, server, concurrency=1)

    assert stage.captions()[1][: len(cases)] == [caption for _, caption in cases]
    counts = [(warning.split()[0], warning.partition(" on val ")[2][:12]) for warning in stage.metadata["warnings"]]
    assert counts[:4] == [("3", "were cut at "), ("2", "were refused"), ("1", "read as refu"), ("1", "are empty: v")]


def test_an_unreadable_photo_is_skipped_within_the_limit(project, server):
    stage = stage_of(project, server)
    stage.dataset.path(stage.rows[0]).write_text("no photo")
    with pytest.raises(UserError, match=r"1 of the .* val images cannot be read"):
        computed(project, server)
    lenient = project.plan(row(server) | {"data.max_bad_images": 0.5}).captions["val"]
    Runner().compute(lenient)
    assert (lenient.skipped, len(server.requests)) == (1, len(stage.rows) - 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "localhost:8000"}, "base address"),
        ({"url": f"http://127.0.0.1/v1?key={KEY}"}, "no password and no query"),
        ({"api_key": KEY}, "no option 'api_key'"),
        ({"key_variable": KEY}, "never the key itself"),
        ({"extra": {"messages": []}}, "sets 'messages' itself"),
    ],
)
def test_a_wrong_option_is_refused_without_showing_a_key(project, server, options, message):
    with pytest.raises(UserError, match=message) as caught:
        stage_of(project, server, **options)
    assert KEY not in str(caught.value)


def test_an_untrained_row_takes_only_a_sweep_over_its_options(project, server):
    def prepared(space, rows):
        job = project.job(rows=rows, sweep={"space": project.space(space)})
        return prepare(load_job(job), project.cache, project.data)

    rows = {"Served": row(server), "Human": {"model.kind": "human"}}
    prompts, rates = {"model.options.prompt": {"grid": ["One.", "Two."]}}, {"train.rate": {"grid": [0.1, 0.2]}}
    assert [sweep.row for sweep in prepared(prompts, rows).sweeps] == ["Served"]
    assert prepared(rates, rows).sweeps == []
    with pytest.raises(UserError, match="can sweep only"):
        prepared(rates, {"Human": {"model.kind": "human", "sweep.space": "space.yaml"}})


@pytest.mark.ray
def test_ray_tune_sweeps_the_prompt(project, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.reply = lambda number: server.completion(server.requests[number]["prompt"])
    space = project.space({"model.options.prompt": {"grid": ["A wombat", "A red star and a ring"]}})

    results = novelcap.run(
        project.job(row(server), sweep={"space": space}), workspace=project.workspace, data=project.data
    )

    assert results[results["split"] == "test"]["model.options.prompt"].tolist() == ["A red star and a ring"]
    assert len({(request["digest"], request["prompt"]) for request in server.requests}) == len(server.requests)
    assert {request["authorization"] for request in server.requests} == {f"Bearer {KEY}"}
