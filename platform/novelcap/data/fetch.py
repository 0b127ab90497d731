"""`novelcap fetch`: downloads a data set's files, checks them, and unpacks them safely."""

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

from novelcap.data.download import transfer, version_file
from novelcap.data.sources import Download, Photos, Source
from novelcap.errors import UserError, examples
from novelcap.storage.files import read_json
from novelcap.storage.places import atomic
from novelcap.storage.text_files import is_system_file

MAX_UNPACKED_BYTES = 200 * 10**9
_WORK = ".fetch"
_PHOTOS_AT_ONCE = 16


def fetch(source: Source, data_root: Path) -> Path:
    folder, console = data_root / source.folder, Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    console.print(source.notice)
    work = folder / _WORK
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
            partial = work / f"{name}.part"
            _download(download, partial, console)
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
    target.mkdir(parents=True, exist_ok=True)
    names = dict.fromkeys(_photo_names(folder / photos.listed_in))
    missing = [name for name in names if not (target / name).exists()]

    def download(name: str) -> bool:
        partial = folder / _WORK / f"{name}.part"
        try:
            transfer(f"{photos.url}/{name}", partial)
        except requests.HTTPError as error:
            if error.response.status_code == requests.codes.not_found:
                return False
            raise
        partial.replace(target / name)
        version_file(partial).unlink(missing_ok=True)
        return True

    with ThreadPoolExecutor(_PHOTOS_AT_ONCE) as pool:
        try:
            received = list(track(pool.map(download, missing), photos.into, len(missing), console=console))
        except requests.RequestException as error:
            raise UserError(f"Cannot download from {photos.url}: {error}\nRun it again to go on.") from error
    gone = [name for name, there in zip(missing, received, strict=True) if not there]
    if gone:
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
        try:
            transfer(download.url, partial, lambda done, total: progress.update(task, completed=done, total=total))
        except requests.RequestException as error:
            raise UserError(f"Cannot download {download.url}: {error}\nRun it again to go on.") from error
    if download.sha256:
        with partial.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        if checksum != download.sha256:
            partial.unlink()
            raise UserError(
                f"{download.url} has the SHA-256 {checksum}, not the published {download.sha256}. "
                "It was deleted. Run it again."
            )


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
