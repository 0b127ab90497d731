"""One file over HTTP, from a server that may be busy and on a line that may be cut."""

from collections.abc import Callable
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

# A busy server gets about two minutes, or as long as its Retry-After asks. One that cannot be reached gets seconds.
RETRY = Retry(
    total=7, connect=2, backoff_factor=1, status_forcelist=(408, 429, 500, 502, 503, 504), raise_on_status=False
)
_FRUITLESS_CUTS = 4
_CHUNK = 8192  # a cut loses the chunk that it falls in


def transfer(url: str, partial: Path, show: Callable[[int, int | None], None] = lambda *_: None) -> None:
    """Completes the file `partial`, going on from what an earlier call left there.

    It goes on after any number of cuts, until four in a row have brought it no further. Then, or when the server
    refuses, it raises a `requests.RequestException`. `show` is told the bytes so far and the bytes in all.
    """
    furthest, fruitless = 0, 0
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=RETRY))
        while True:
            with _request(session, url, partial) as response:
                try:
                    _append(response, partial, show)
                    return
                except requests.RequestException:
                    # A server that cannot resume starts again each time, so only a new furthest byte is progress.
                    size = partial.stat().st_size
                    fruitless = 0 if size > furthest else fruitless + 1
                    furthest = max(furthest, size)
                    if fruitless == _FRUITLESS_CUTS:
                        raise


def version_file(partial: Path) -> Path:
    """It holds the server's tag for the version of the file that `partial` is the start of."""
    return partial.with_suffix(".version")


def _request(session: requests.Session, url: str, partial: Path) -> requests.Response:
    """Asks for the rest of the file. If the server sends all of it instead, `partial` is emptied."""
    version, headers = version_file(partial), {"Accept-Encoding": "identity"}
    if partial.exists() and version.exists():
        # If-Range keeps the tail of a changed file from being joined to the head of the old one.
        headers |= {"Range": f"bytes={partial.stat().st_size}-", "If-Range": version.read_text()}
    response = session.get(url, headers=headers, stream=True, timeout=60)
    if response.status_code not in (requests.codes.partial_content, requests.codes.range_not_satisfiable):
        response.raise_for_status()
        partial.write_bytes(b"")
        version.unlink(missing_ok=True)
        tag = response.headers.get("ETag") or response.headers.get("Last-Modified")
        if tag:
            version.write_text(tag)
    return response


def _append(response: requests.Response, partial: Path, show: Callable[[int, int | None], None]) -> None:
    if response.status_code == requests.codes.range_not_satisfiable:
        return  # it was whole already
    with partial.open("ab") as file:
        length = response.headers.get("Content-Length")
        total = file.tell() + int(length) if length else None
        for chunk in response.iter_content(_CHUNK):
            file.write(chunk)
            show(file.tell(), total)
