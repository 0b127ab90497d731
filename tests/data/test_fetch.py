import hashlib
import io
import json
import random
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from novelcap.data import download
from novelcap.data import fetch as module
from novelcap.data.fetch import fetch
from novelcap.data.sources import SOURCES, Download, Photos, Source
from novelcap.errors import UserError

PHOTO = random.Random(0).randbytes(400_000)


def archive(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as file:
        for name, content in members.items():
            file.writestr(name, content)
    return data.getvalue()


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if server.refusals:
                return self.send_error(server.refusals.pop(0))
            if server.files is not None:
                server.content = server.files.get(self.path)
            if server.content is None:
                return self.send_error(404)
            resumes = "Range" in self.headers and self.headers["If-Range"] == server.version and server.resumes
            start = int(self.headers["Range"][6:-1]) if resumes else 0
            server.starts.append(start)
            self.send_response(206 if resumes else 200)
            self.send_header("ETag", server.version)
            self.send_header("Content-Length", str(len(server.content) - start))
            self.end_headers()
            self.wfile.write(server.content[start:][: server.cut_after])

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.starts, server.cut_after, server.version, server.files = [], None, '"1"', None
    server.refusals, server.resumes = [], True
    monkeypatch.setattr(download, "RETRY", download.RETRY.new(backoff_factor=0))
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.source = lambda **options: Source("set", "The licence.", (Download(f"{server.url}/a.zip", **options),))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_it_shows_the_licence_checks_unpacks_and_does_so_once(server, tmp_path, capsys):
    server.content = archive({"photos/a.jpg": PHOTO, "__MACOSX/photos/._a.jpg": b"x"})
    source = server.source(unpack=True, sha256=hashlib.sha256(server.content).hexdigest())
    folder = fetch(source, tmp_path)
    assert (folder / "photos" / "a.jpg").read_bytes() == PHOTO
    assert not (folder / "__MACOSX").exists()
    assert "The licence." in capsys.readouterr().err
    fetch(source, tmp_path)
    assert server.starts == [0]


@pytest.mark.parametrize("changes", [False, True])
def test_a_cut_download_goes_on_unless_the_file_changed(server, tmp_path, changes):
    server.content, server.cut_after, server.resumes = PHOTO, 70_000, False
    with pytest.raises(UserError, match="Run it again to go on"):
        fetch(server.source(), tmp_path)
    assert server.starts == [0] * 5
    server.cut_after, server.resumes = None, True
    if changes:
        server.content, server.version = PHOTO[::-1], '"2"'
    assert (fetch(server.source(), tmp_path) / "a.zip").read_bytes() == server.content
    assert (server.starts[-1] == 0) == changes


def test_any_number_of_cuts_is_borne_while_each_brings_something(server, tmp_path):
    server.content, server.cut_after = PHOTO, 20_000
    assert (fetch(server.source(), tmp_path) / "a.zip").read_bytes() == PHOTO
    assert len(server.starts) >= 20


def test_a_busy_server_is_asked_again(server, tmp_path):
    server.content, server.refusals = PHOTO, [503, 429, 502, 500, 504]
    assert (fetch(server.source(), tmp_path) / "a.zip").read_bytes() == PHOTO


@pytest.mark.parametrize(("status", "requests"), [(503, 8), (403, 1)])
def test_a_refusal_that_lasts_is_reported(server, tmp_path, status, requests):
    server.refusals = [status] * 20
    with pytest.raises(UserError, match=f"Cannot download .*: {status}"):
        fetch(server.source(), tmp_path)
    assert len(server.refusals) == 20 - requests


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (PHOTO, {"sha256": "0" * 64}, "has the SHA-256"),
        (PHOTO, {"unpack": True}, "is damaged"),
        (None, {}, "404"),
        (archive({"ok.txt": "x", "../../escaped.txt": "x"}), {"unpack": True}, "leads outside"),
        (archive({"a.jpg": PHOTO}), {"unpack": True}, "more than the limit"),
    ],
    ids=range(5),
)
def test_a_bad_download_leaves_nothing(server, tmp_path, monkeypatch, content, options, message):
    monkeypatch.setattr(module, "MAX_UNPACKED_BYTES", 1000)
    server.content = content
    with pytest.raises(UserError, match=message):
        fetch(server.source(**options), tmp_path / "data")
    assert [path for path in tmp_path.rglob("*") if path.is_file() and ".fetch" not in path.parts] == []


def listed_photos(server):
    listing = Download(f"{server.url}/get?id=7", save_as="images.json")
    return Source("set", "", (listing,), (Photos("images.json", f"{server.url}/photos", into="val"),))


def test_listed_photos_come_once_and_a_missing_one_is_named(server, tmp_path, capsys):
    listing = {"images": [{"file_name": name} for name in ("a.jpg", "gone.jpg", "../../b.jpg")]}
    server.files = {"/get?id=7": json.dumps(listing).encode(), "/photos/a.jpg": b"a", "/photos/b.jpg": b"b"}
    folder = fetch(listed_photos(server), tmp_path)
    assert {path.name: path.read_bytes() for path in (folder / "val").iterdir()} == {"a.jpg": b"a", "b.jpg": b"b"}
    assert "lacks 1 of the photos: gone.jpg" in capsys.readouterr().err
    server.files, server.starts = {"/photos/gone.jpg": b"back", "/photos/a.jpg": b"again"}, []
    fetch(listed_photos(server), tmp_path)
    assert ((folder / "val" / "gone.jpg").read_bytes(), len(server.starts)) == (b"back", 1)


def test_a_photo_too_outlasts_a_busy_server_and_cuts(server, tmp_path):
    server.files = {"/get?id=7": json.dumps({"images": [{"file_name": "a.jpg"}]}).encode()}
    folder = fetch(listed_photos(server), tmp_path)
    server.files, server.refusals, server.cut_after = {"/photos/a.jpg": PHOTO}, [503], 50_000
    fetch(listed_photos(server), tmp_path)
    assert (folder / "val" / "a.jpg").read_bytes() == PHOTO
    assert not list((folder / ".fetch").glob("a.jpg*"))


def test_a_web_page_in_place_of_the_list_of_photos_is_named(server, tmp_path):
    server.content = b"<html>Too many users have downloaded this file.</html>"
    with pytest.raises(UserError, match=r"images\.json is not a list of images"):
        fetch(listed_photos(server), tmp_path)


@pytest.mark.realdata
@pytest.mark.parametrize("name", ["dcc-lists", "chair"])
def test_the_checksums_are_those_of_the_real_files(real_data, name):
    for listed in SOURCES[name].downloads:
        content = (real_data / name / listed.name).read_bytes()
        assert hashlib.sha256(content).hexdigest() == listed.sha256
