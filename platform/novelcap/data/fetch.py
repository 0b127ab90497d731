"""Downloads that resume, are checked, and are unpacked safely."""

import hashlib
import shutil
import stat
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

import requests
from filelock import FileLock
from rich.console import Console
from rich.progress import DownloadColumn, Progress, TransferSpeedColumn, track

from novelcap.data.sources import Download, Photos, Source
from novelcap.errors import UserError, examples
from novelcap.storage.files import atomic, read_json
from novelcap.storage.text_files import is_system_file

MAX_UNPACKED_BYTES = 200 * 10**9
_ATTEMPTS = 4
_PHOTOS_AT_ONCE = 16


def fetch(source: Source, data_root: Path) -> Path:
    folder, console = data_root / source.folder, Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    console.print(source.notice)
    work = folder / ".fetch"
    try:
        work.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Choose another folder with --data.") from error
    with FileLock(work / "lock"):
        for download in source.downloads:
            name, target = download.name, folder / download.into
            done = work / f"{name}.unpacked" if download.unpack else target / name
            if done.exists():
                console.print(f"{name} is already there.")
                continue
            _download(download, partial := work / f"{name}.part", console)
            if download.unpack:
                console.print(f"Unpacking {name}")
                unpack(partial, target)
                done.touch()
                partial.unlink()
            else:
                partial.replace(done)
        for photos in source.photos:
            _download_photos(photos, folder, console)
    return folder


def _download_photos(photos: Photos, folder: Path, console: Console) -> None:
    """A photo that the server does not have is named and left out, as a job leaves out a missing one."""
    target = folder / photos.into
    missing = [name for name in _photo_names(folder / photos.listed_in) if not (target / name).exists()]

    def download(name: str) -> bool:
        response = requests.get(f"{photos.url}/{name}", timeout=60)
        if response.status_code == requests.codes.not_found:
            return False
        response.raise_for_status()
        with atomic(target / name) as scratch:
            scratch.write_bytes(response.content)
        return True

    with ThreadPoolExecutor(_PHOTOS_AT_ONCE) as pool:
        try:
            found = list(track(pool.map(download, missing), photos.into, len(missing), console=console))
        except requests.RequestException as error:
            raise UserError(f"Cannot download from {photos.url}: {error}\nRun it again to go on.") from error
    if gone := [name for name, there in zip(missing, found, strict=True) if not there]:
        console.print(f"warning: {photos.url} lacks {len(gone):,} of the photos: {examples(gone)}.")


def _photo_names(listing: Path) -> list[str]:
    try:
        # The last part alone, so that no name leads out of the folder.
        return [PurePosixPath(image["file_name"]).name for image in read_json(listing)["images"]]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{listing} is not a list of images in COCO's format; the server may have sent a web page in its place. "
            "Delete it and run this again, or put the right file there."
        ) from error


def _download(download: Download, partial: Path, console: Console) -> None:
    columns = (*Progress.get_default_columns(), DownloadColumn(), TransferSpeedColumn())
    with Progress(*columns, console=console) as progress:
        task = progress.add_task(partial.stem, total=None)
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                with _request(download.url, partial) as response, partial.open("ab") as file:
                    if response.status_code == requests.codes.range_not_satisfiable:
                        break  # it was whole already
                    length = response.headers.get("Content-Length")
                    progress.update(task, completed=file.tell(), total=file.tell() + int(length) if length else None)
                    for chunk in response.iter_content(1 << 16):
                        progress.advance(task, file.write(chunk))
                break
            except requests.RequestException as error:
                if attempt == _ATTEMPTS or isinstance(error, requests.HTTPError):
                    raise UserError(f"Cannot download {download.url}: {error}\nRun it again to go on.") from error
    if download.sha256:
        with partial.open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
        if found != download.sha256:
            partial.unlink()
            raise UserError(
                f"{download.url} has the SHA-256 {found}, not the published {download.sha256}. "
                "It was deleted. Run it again."
            )


def _request(url: str, partial: Path) -> requests.Response:
    """Asks for the rest of the file. If the server sends all of it instead, `partial` is emptied."""
    version, headers = partial.with_suffix(".version"), {"Accept-Encoding": "identity"}
    if partial.exists() and version.exists():
        # If-Range keeps the tail of a changed file from being joined to the head of the old one.
        headers |= {"Range": f"bytes={partial.stat().st_size}-", "If-Range": version.read_text()}
    response = requests.get(url, headers=headers, stream=True, timeout=60)
    if response.status_code not in (requests.codes.partial_content, requests.codes.range_not_satisfiable):
        response.raise_for_status()
        partial.write_bytes(b"")
        version.unlink(missing_ok=True)
        if tag := response.headers.get("ETag") or response.headers.get("Last-Modified"):
            version.write_text(tag)
    return response


def unpack(archive: Path, target: Path) -> None:
    """Checks every member before it writes any."""
    try:
        with zipfile.ZipFile(archive) as contents:
            members = [member for member in contents.infolist() if not member.is_dir()]
            for member in members:
                path = (target / member.filename.replace("\\", "/")).resolve()
                if not path.is_relative_to(target.resolve()) or stat.S_ISLNK(member.external_attr >> 16):
                    raise UserError(f"{archive.stem} holds '{member.filename}', which leads outside {target}.")
            if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
                raise UserError(f"{archive.stem} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**9} GB.")
            for member in members:
                if not any(map(is_system_file, PurePosixPath(member.filename).parts)):
                    with atomic(target / member.filename) as scratch, scratch.open("wb") as file:
                        shutil.copyfileobj(contents.open(member), file)
    except (zipfile.BadZipFile, zlib.error) as error:
        archive.unlink()
        raise UserError(f"{archive.stem} is damaged ({error}), and was deleted. Run it again.") from error
