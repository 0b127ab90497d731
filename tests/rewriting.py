"""Ways to change a file that its size and time do not show."""

import json
import os


def unzip(path, content, time_ns=10**18):
    """Writes in place, and sets the time as unzip does."""
    before = path.stat().st_ctime_ns if path.exists() else None
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    os.utime(path, ns=(time_ns, time_ns))
    while path.stat().st_ctime_ns == before:  # until the file system's clock ticks
        os.utime(path, ns=(time_ns, time_ns))
    return path


def zero_the_end(path):
    content = path.read_bytes()
    kept = len(content) * 3 // 4
    unzip(path, content[:kept] + bytes(len(content) - kept), path.stat().st_mtime_ns)


def as_format_2(entry, **changes):
    """Gives a cache entry the manifest that format 2 had."""
    path = entry.home / "manifest.json"
    manifest = json.loads(path.read_text()) | changes
    fields = ("label", "build", "inputs", "files", "metadata", "seconds", "places", "novelcap")
    path.write_text(json.dumps({name: manifest[name] for name in fields} | {"format": 2}))
