import gzip
import io

import pytest

from novelcap.errors import UserError
from novelcap.storage import text_files

TEXT = "Un café près d’une piñata\nA dog’s €5 ball\n"
SAVED = {
    **{encoding: TEXT.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")},
    "big-endian": ("\ufeff" + TEXT).encode("utf-16-be"),
    "a stray quotation mark": TEXT.encode().replace("dog’".encode(), b"dog\x92"),
    "a stray letter": TEXT.encode().replace("é".encode(), b"\xe9"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_gives_its_text_whole_and_line_by_line(tmp_path, form):
    path = tmp_path / "text"
    path.write_bytes(SAVED[form])
    assert text_files.read_text(path) == TEXT
    assert [line for _, line in text_files.stream_lines(io.BytesIO(SAVED[form]), path)] == TEXT.splitlines()


def test_an_archive_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_UNPACKED_BYTES", 1000)
    path = tmp_path / "text.gz"
    path.write_bytes(gzip.compress(b"a" * 1000))
    assert len(text_files.read_text(path)) == 1000
    path.write_bytes(gzip.compress(b"a" * 1001))
    with pytest.raises(UserError, match="unpacks to more than the limit"):
        text_files.read_text(path)


def test_a_broken_value_among_several_is_reported_with_its_line(tmp_path):
    with pytest.raises(UserError, match="line 4: not valid JSON"):
        text_files.parse_json_or_lines('{\n"a": 1}\n{"a": 2}\n{"a": }\n', tmp_path)
