"""External text as a stream of sentences, with memory bounded by one paragraph."""

import html
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import ParseError

import pyarrow as pa
import pyarrow.parquet as pq
from defusedxml import DefusedXmlException, ElementTree

from novelcap.config.schema import Corpus
from novelcap.data.markers import without_markers
from novelcap.data.readers.common import field_of, some_names
from novelcap.data.readers.tables import arrow_errors
from novelcap.errors import UserError
from novelcap.storage.places import place
from novelcap.storage.text_files import is_system_file, open_bytes, parse_json, stream_lines

MAX_XML_DEPTH = 200
_ABBREVIATION = r"(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|Mt|Jr|vs|No)\.)(?<!\b(?:Mrs|e\.g|i\.e)\.)"
_SENTENCE_END = re.compile(rf"(?<=[.!?]){_ABBREVIATION}[\"')\]”’]*\s+(?=[\"'(\[“‘]*[A-Z0-9À-Þ])|\n")
# WikiExtractor leaves links, style tags and switches in the text, and headings and tables on lines of their own.
_WIKI_MARKUP = re.compile(r"</?[a-zA-Z][\w:-]*(?:\s+[\w-]+\s*=[^<>]*)?\s*/?>|__[A-Z]+__|BULLET::::-?")
_WIKI_LINE = re.compile(r"^\s*(?:Section::::|\{[|{]|[|!]|\[\[).*$", re.MULTILINE)
_RAW_DUMP = re.compile(r"(?:<\?xml[^>]*>\s*)?<(?:mediawiki|page)\b")
_WIKITEXT = re.compile(r"\{\{\w[^{}]*\||'''\w.{0,200}'''.{0,500}\[\[")
_NOT_PROSE = {"<!doctype html": "a web page", "<html": "a web page", "%pdf": "a PDF", "-- mysql": "a database dump"}


def corpus_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    names = (name.split("/") for name, stamp in place(path).stamps().items() if stamp.size)
    files = [path.joinpath(*parts) for parts in sorted(names) if not any(map(is_system_file, parts))]
    if not files:
        raise UserError(f"Cannot find any text in {path}. Check --data and the corpus's path in data.corpora.")
    return files


def sentences(path: Path, settings: Corpus, piece: int = 0, pieces: int = 1) -> Iterator[str]:
    """A file that is not compressed can be read in `pieces`, which in order give the whole file's sentences."""
    start = _start_of(path, settings.format == "parquet" or ".parquet" in path.suffixes)
    if _RAW_DUMP.match(start):
        raise UserError(
            f"{path} is a raw Wikipedia dump, with the root <mediawiki>. Run WikiExtractor on it first "
            "(python -m wikiextractor.WikiExtractor DUMP -o FOLDER), and give that folder as the corpus's path."
        )
    for mark, what in _NOT_PROSE.items():
        if start.lower().startswith(mark):
            raise UserError(f"{path} is {what}. Save its text as plain text, or take it out of the corpus.")
    kind = _format_of(path, start) if settings.format == "auto" else settings.format
    if kind == "bnc":
        yield from _bnc(path) if piece == 0 else ()
        return

    def paragraphs(piece: int, pieces: int) -> Iterator[str]:
        if kind == "parquet":
            return _parquet(path, settings.column, piece, pieces)
        begins = b"<doc " if kind == "wikiextractor" and start.startswith("<doc ") else b""
        return _paragraphs(path, kind, settings.column, piece, pieces, begins)

    try:
        for paragraph in paragraphs(piece, pieces):
            yield from split_sentences(without_markers(paragraph))
    except UserError:
        # Only a reading from the start knows the number of the line at fault.
        for _ in paragraphs(0, 1) if piece else ():
            pass
        raise


def split_sentences(paragraph: str) -> list[str]:
    return list(filter(None, map(str.strip, _SENTENCE_END.split(paragraph))))


def _start_of(path: Path, is_parquet: bool) -> str:
    """A text file's first two lines that are not blank."""
    with open_bytes(path) as stream:
        if is_parquet:
            return ""
        return "".join(islice((line.strip() for _, line in stream_lines(stream, path)), 2))


def _format_of(path: Path, first: str) -> str:
    if ".parquet" in path.suffixes:
        return "parquet"
    if first.startswith("<doc "):
        return "wikiextractor"
    if first.startswith(("<?xml", "<bncDoc", "<!DOCTYPE")) or ".xml" in path.suffixes:
        return "bnc"
    if not path.name.startswith("wiki_") and _WIKITEXT.search(first[:2000]):
        raise UserError(f"{path} holds raw wiki markup. Run WikiExtractor on its dump, or set the corpus's `format`.")
    if {".csv", ".tsv"} & set(path.suffixes):
        raise UserError(f"{path} is a table. Save its sentences as plain text, or set the corpus's `format` to text.")
    if first.startswith("{") or {".json", ".jsonl"} & set(path.suffixes):
        return "wikiextractor" if path.name.startswith("wiki_") else "jsonl"
    return "text"


def _paragraphs(path: Path, kind: str, column: str, piece: int, pieces: int, begins: bytes) -> Iterator[str]:
    with open_bytes(path) as stream:
        title_next = in_document = False
        for number, untrimmed in stream_lines(stream, path, piece, pieces, begins):
            line = untrimmed.strip()
            if kind == "text":
                yield line
            elif kind == "wikiextractor" and line.startswith(("<doc ", "</doc>")):
                title_next = in_document = line.startswith("<doc ")
            elif title_next:
                title_next = False
            else:
                where = f"{path}, line {number}"
                text = line if in_document else field_of(parse_json(line, path, number), [column], where)
                if not isinstance(text, str | None):
                    raise UserError(f"{where}: '{column}' is not text. Set the corpus's `column`.")
                yield _without_markup(text or "") if kind == "wikiextractor" else text or ""


def _without_markup(text: str) -> str:
    return _WIKI_LINE.sub("", _WIKI_MARKUP.sub("", html.unescape(text)))


def _parquet(path: Path, column: str, piece: int, pieces: int) -> Iterator[str]:
    with arrow_errors(path), path.open("rb") as stream:
        file = pq.ParquetFile(stream)
        plain = (field for field in file.schema_arrow if not pa.types.is_nested(field.type))
        textual = [field.name for field in plain if "string" in str(field.type)]
        if column not in textual:
            raise UserError(
                f"{path} has no text column '{column}'. Set the corpus's `column` to one of: {some_names(textual)}."
            )
        groups = range(file.num_row_groups * piece // pieces, file.num_row_groups * (piece + 1) // pieces)
        for batch in file.iter_batches(batch_size=256, row_groups=groups, columns=[column]):
            yield from filter(None, batch.column(0).to_pylist())


def _bnc(path: Path) -> Iterator[str]:
    open_tags: list[str] = []
    with open_bytes(path) as stream:
        try:
            for event, element in ElementTree.iterparse(stream, events=("start", "end")):
                if event == "start":
                    open_tags.append(element.tag)
                    if open_tags[0] != "bncDoc":
                        raise UserError(
                            f"{path} is XML with the root <{open_tags[0]}>; only the BNC's <bncDoc> is read."
                        )
                    if len(open_tags) > MAX_XML_DEPTH:
                        raise UserError(f"{path} is nested deeper than the limit of {MAX_XML_DEPTH} levels.")
                    continue
                open_tags.pop()
                if element.tag == "s" and "teiHeader" not in open_tags:
                    yield "".join(part.text or "" for part in element.iter() if part.tag in ("w", "c")).strip()
                if "s" not in open_tags:
                    element.clear()
        except ParseError as error:
            raise UserError(f"{path} is not well-formed XML: {error}.") from error
        except DefusedXmlException as error:
            raise UserError(f"{path} declares XML entities; the limit is none, as the BNC has none.") from error
