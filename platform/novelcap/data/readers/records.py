"""From records of named values, whatever file they came from, to images with their captions."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from novelcap.data.caption_values import captions_in, is_flagged, is_word_list, printed_value, unflagged
from novelcap.data.folders import is_image_name
from novelcap.data.markers import without_markers
from novelcap.data.readers import fields as usual
from novelcap.data.readers.common import Listing, Photo, field_of, image_id, other_fields, split_name
from novelcap.data.readers.fields import Fields, plain, present
from novelcap.errors import UserError

_SAMPLE = 200
_TWO_WORDS = re.compile(r"[^\W\d] [^\W\d]")
_MISSING = ("", "nan", "none", "null", "n/a", "#n/a")  # as programs write an empty cell


class Record(NamedTuple):
    where: str  # the file and line, for messages
    values: dict[str, Any]


def flagged_note(count: int, source: object) -> list[str]:
    return [f"{count:,} captions that {source} flags as rejected or precanned are left out."] if count else []


def listing_of(records: Sequence[Record], fields: Fields, source: str, is_table: bool = False) -> Listing:
    if not records:
        raise UserError(f"{source} holds no captions.")
    if fields.image or fields.caption:
        records = [Record(where, values | fields.follow_paths(values)) for where, values in records]
    names = list(dict.fromkeys(name for record in records for name in record.values))
    candidates, caption_names = fields.choose(names, source, is_table)
    id_name, file_name = _id_and_file(records, candidates, fields)
    split_field = _split_field(records, names)
    separator, notes = (None, []) if fields.purpose == "results" else _separator(records, caption_names[0], source)
    if not fields.caption:
        notes += _unread_fields(records, names, caption_names, fields, source, is_table)
    elif "." in fields.caption or "[" in fields.caption:
        # A path leads nowhere in the record of a request that failed.
        records = [Record(where, {caption_names[0]: None} | values) for where, values in records]
    joins_words = _has_word_lists(records, caption_names[0])
    if joins_words:
        notes.append(f"a list of single words in {source} is read as one caption.")
    used = {id_name, file_name, *caption_names}
    photos: dict[str, Photo] = {}
    flagged = 0
    for where, values in records:
        file = _file_name(field_of(values, [file_name], where), where)
        written_id = file if id_name == file_name else values.get(id_name)
        key = file if fields.purpose == "job" else image_id(written_id, where)
        split = _split_of(values.get(split_field, ""), fields, where) if split_field else None
        if key not in photos:
            photos[key] = Photo(key, file, [], split, other_fields(values, used))
        photo = photos[key]
        if photo.split != split and fields.purpose != "results":
            raise UserError(f"{where}: {file} is in both {photo.split} and {split}. An image belongs to one split.")
        value, dropped = unflagged(field_of(values, caption_names, where), values)
        flagged += dropped
        is_blank = _is_missing(value) and not isinstance(value, str)
        captions = captions_in("" if is_blank else value, where, separator, joins_words)
        if len(caption_names) > 1:
            filled = [values[name] for name in caption_names if not _is_missing(values.get(name))]
            captions = [caption for value in filled for caption in captions_in(value, where, separator) if caption]
        if is_flagged(values):
            flagged += len(captions)
        # Some files repeat an image's whole list in each of its records.
        elif len(captions) < 2 or captions != photo.captions:
            photo.captions += captions
    return Listing(list(photos.values()), notes=notes + flagged_note(flagged, source))


def _is_missing(value: Any) -> bool:
    return str(value).strip().lower() in _MISSING


def _sample(records: Sequence[Record], name: str) -> list[Any]:
    return [values[name] for _, values in records[:_SAMPLE] if values.get(name) not in (None, "")]


def _has_word_lists(records: Sequence[Record], name: str) -> bool:
    """Whether the field's captions are cut into words. Where they are not, `["dog", "puppy"]` is two short ones."""
    sample = [printed_value(value) for value in _sample(records, name)]
    return sum(map(is_word_list, sample)) > len(sample) / 2


def _id_and_file(records: Sequence[Record], candidates: list[str], fields: Fields) -> tuple[str, str]:
    candidates = [name for name in candidates if _sample(records, name)] or candidates
    single = [name for name in candidates if not any(isinstance(cell, dict | list) for cell in _sample(records, name))]
    candidates = single or candidates
    with_files = [name for name in candidates if any(is_image_name(str(cell)) for cell in _sample(records, name))]
    file = (with_files or candidates)[0]
    ids = present(usual.IDS, candidates)
    if ids:
        return ids[0], file
    for name in present(usual.WEAK_IDS, candidates):
        pairs = {(str(values.get(name)), str(values.get(file))) for _, values in records}
        if len(pairs) == len(dict(pairs)) == len({image for _, image in pairs}):
            return name, file
    return file, file


def _file_name(value: Any, where: str) -> str:
    if value is None or not str(value).strip():
        raise UserError(f"{where}: the image's file name is missing.")
    if not isinstance(value, str):
        return image_id(value, where)
    name = value.strip().replace("\\", "/")
    # Flickr's token files number the captions after the name.
    file, _, number = name.rpartition("#")
    return file if number.isdigit() and is_image_name(file) else name


def _split_field(records: Sequence[Record], names: Sequence[str]) -> str | None:
    named = present(["split"], names)
    if named:
        return named[0]
    for name in present(usual.SPLITS, names) + [name for name in names if "split" in plain(name)]:
        if any(split_name(values.get(name)) for _, values in records):
            return name
    for name in present(usual.WEAK_SPLITS, names):
        sample = _sample(records, name)
        if sample and all(map(split_name, sample)):
            return name
    return None


def _split_of(value: Any, fields: Fields, where: str) -> str | None:
    split = split_name(value)
    if not split and fields.purpose == "job":
        raise UserError(f"{where}: the split '{value!s:.40}' is not train, val or test. Write one of those.")
    return split or str(value).strip().lower() or None


def _separator(records: Sequence[Record], name: str, source: str) -> tuple[str | None, list[str]]:
    """What divides several captions in one cell. Only a name in the plural says that there are several."""
    texts = (cell for cell in _sample(records, name) if isinstance(cell, str) and not cell.startswith("["))
    cells = [without_markers(text).strip() for text in texts]
    for separator, called in (("\n", "line breaks"), ("|", "bars"), (";", "semicolons")):
        if sum(separator in cell for cell in cells) > len(cells) / 2:
            if plain(name).endswith("s"):
                return separator, [f"'{name}' in {source} is cut into captions at its {called}."]
            return None, [
                f"most values of '{name}' in {source} hold {called}, and each is read as one caption. "
                "To cut them there, rename it to 'captions'."
            ]
    return None, []


def _unread_fields(
    records: Sequence[Record], names: list[str], chosen: list[str], fields: Fields, source: str, is_table: bool
) -> list[str]:
    """Notes on the other fields that may hold captions. Refuses the file if one is as likely as the chosen one."""
    notes = []
    for name in names:
        is_rival = fields.outranks(name, chosen[0])
        is_chosen = name.partition(".")[0] in chosen or name in chosen
        if is_chosen or not (is_rival or fields.resembles_captions(name)):
            continue
        if not _has_other_sentences(records, name, chosen[0]):
            continue
        if is_rival:
            raise fields.ambiguous([chosen[0], name], source, is_table)
        notes.append(f"'{name}' in {source} is not read. To read it instead, set {fields.caption_option}.")
    return notes[:3]


def _has_other_sentences(records: Sequence[Record], name: str, chosen: str) -> bool:
    """Whether a field mostly holds sentences, and not just the chosen field's again."""
    sample = [values for _, values in records[:_SAMPLE]]
    count = 0
    for values in sample:
        value = values.get(name)
        text = " | ".join(map(str, value)) if isinstance(value, list) else str(value)
        count += bool(_TWO_WORDS.search(text)) and value != values.get(chosen) and str(values.get(chosen)) not in text
    return count > len(sample) / 2
