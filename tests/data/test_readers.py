import csv
import io
import json
import tempfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from novelcap.config.schema import Paired
from novelcap.data.dataset import read_captioned
from novelcap.data.readers.layouts import READERS
from novelcap.errors import UserError

ROWS = [("café 1.jpg", "A dog, wet; runs"), ("café 1.jpg", 'A "big" café’s dog'), ("b.jpg", "A cat")]
EXPECTED = {"café 1.jpg": [ROWS[0][1], ROWS[1][1]], "b.jpg": ["A cat"]}


def table(rows=ROWS, header=("image", "caption"), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([header, *rows])
    return text.getvalue()


def read(root, kind, name, content, **settings):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    photos = READERS[kind](Paired(kind=kind, **settings), root).photos
    return {Path(photo.file).name: photo.captions for photo in photos}


TABLES = {
    "plain": table(),
    "bom": table().encode("utf-8-sig"),
    "crlf": table(lineterminator="\r\n"),
    "cr": table(lineterminator="\r"),
    "utf-16": table(delimiter="\t").encode("utf-16"),
    "windows-1252": table().encode("cp1252"),
    "semicolons": table(delimiter=";"),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "blank rows": table([(), ROWS[0], ("", ""), *ROWS[1:], ()]),
    "title": "My photos, 2024\n\n" + table(),
    "header case": table(header=(" Image Name", "CAPTION ")),
    "other order": table([(n, text, name) for n, (name, text) in enumerate(ROWS)], ("", "caption", "file_name")),
    "unquoted tabs": "image\tcaption\n" + "".join(f"{name}\t{text}\n" for name, text in ROWS),
    "no header": table(ROWS[1:], ROWS[0]),
    "no header, caption first": "".join(f"{text}\t{name}\n" for name, text in ROWS),
    "no header, numbered": "".join(f"{at}|{name}|{text}\n" for at, (name, text) in enumerate(ROWS)),
    "a column each": table([(name, *texts) for name, texts in EXPECTED.items()], ("image", "caption", "Caption 2")),
    "numbered columns": table([(name, *texts) for name, texts in EXPECTED.items()], ("image", "text_0", "text_1")),
    "one heading twice": table([(name, *texts) for name, texts in EXPECTED.items()], ("image", "caption", "caption")),
    "a row each, no header": "".join("\t".join([name, *texts]) + "\n" for name, texts in EXPECTED.items()),
    "json in a cell": table([(name, json.dumps(texts)) for name, texts in EXPECTED.items()]),
    "python in a cell": table([(name, repr(texts)) for name, texts in EXPECTED.items()]),
    "numpy in a cell": table([(name, repr(texts).replace("', '", "'\n '")) for name, texts in EXPECTED.items()]),
    "a tuple in a cell": table([(name, repr(tuple(texts))) for name, texts in EXPECTED.items()]),
    "lettered columns": table(
        [(name, *texts, "NaN")[:3] for name, texts in EXPECTED.items()], ("image", "caption_a", "caption_b")
    ),
    "bars in a cell": table(
        [(name, " | ".join(texts) + "|") for name, texts in EXPECTED.items()], ("image", "captions")
    ),
    "a comment": table([(name, "blurry, retake", text) for name, text in ROWS], ("image", "comment", "text")),
    "flags": table([*((*row, False) for row in ROWS), ("b.jpg", "spam", True)], ("image", "caption", "is_rejected")),
    "a spreadsheet's flags": table(
        [*((*row, "FALSE") for row in ROWS), ("b.jpg", "spam", "TRUE")], ("Image", "Caption", "Is Rejected")
    ),
    "padding": "image,caption\n" + table([(*row, "", "") for row in ROWS], ()),
    "json records": json.dumps([{"image": name, "caption": text, "image_id": "x1"} for name, text in ROWS]),
    "json mapping": json.dumps(EXPECTED),
    "kaggle flickr30k": (
        "image_name| comment_number| comment\n"
        f"{ROWS[0][0]}| 0| {ROWS[0][1]}\n{ROWS[1][0]}| 1| {ROWS[1][1]}\nb.jpg| 4   A cat\n"
    ),
}


@pytest.mark.parametrize("form", TABLES)
def test_a_table_however_it_was_saved(tmp_path, form):
    assert read(tmp_path / "mes données", "table", "captions.csv", TABLES[form]) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("image,caption\na.jpg,a dog, wet\n", "line 2 has 3 cells where the header has 2"),
        ('image,caption\na.jpg,"a dog\nb.jpg,a cat\n', "line 2: unbalanced quotation marks"),
        ('image,caption\na.jpg,"a dog\nb.jpg,a cat"\n', "line 2: a quotation mark opens here"),
        ("foto,tekst\na.jpg,a dog\n", "starts with foto, tekst.*data.paired.image_column"),
        ("a.jpg,a dog\nb.jpg,a cat, wet\n", "line 2 has 3 cells where other lines have 2"),
        ("image,caption,notes\na.jpg,x,\nb.jpg,a dog, wet,\nc.jpg,y,\n", "line 3 has 4 cells where the header has 3"),
        ("image,caption,,\na.jpg,a dog,a pet,\n", "line 2 has 4 cells where the header has 2"),
        ('caption,image\n"a sign,a.jpg\na ruler of 12",b.jpg\n', "line 2: a quotation mark opens here"),
        ('id,caption\n1,"a sign\n2,a ruler of 12"\n', "line 2: a quotation mark opens here"),
        (",,\n,,\n", "does not say which image"),
        ("image,caption,subset\na.jpg,x,train\nb.jpg,y,later\n", "line 3: the split 'later'"),
        ("version https://git-lfs.github.com/spec/v1\nsize 9\n", "Git LFS pointer"),
        ("<!DOCTYPE html>\n<html>", "is a web page"),
        ("image,caption,text\na.jpg,x,y\n", "columns caption and text.*caption_column"),
        ("image,caption\n,a dog\n", "line 2: the image's file name is missing"),
        ("image,caption,split\na.jpg,x,train\na.jpg,y,test\n", "line 3: a.jpg is in both train and test"),
        ("image,caption,split\na.jpg,x,later\n", "line 2: the split 'later'"),
        ("image,caption\na.jpg,x\n".encode("utf-16-le"), "is not text"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, "table", "captions.csv", content)


captions = st.text(
    st.characters(codec="utf-8", exclude_categories=["Cc"]) | st.sampled_from(',;"\n'), min_size=1, max_size=30
)


@given(
    st.lists(captions, min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_caption_survives_a_table(texts, delimiter, encoding):
    content = table([("a.jpg", text) for text in texts], delimiter=delimiter).encode(encoding)
    with tempfile.TemporaryDirectory() as root:
        assert read(Path(root), "table", "captions.csv", content) == {"a.jpg": [text.strip() for text in texts]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_other_layouts(tmp_path, encoding):
    def saved(text):
        return text.replace("\n", "\r\n").encode(encoding)

    names = list(EXPECTED)
    tokens = "".join(f"{name}#{number}\t{text}\n\n" for number, (name, text) in enumerate(ROWS))
    lines = "".join(
        json.dumps({"file_name": name, "text": texts}, ensure_ascii=False) + "\n" for name, texts in EXPECTED.items()
    )
    coco = {
        "images": [{"id": number, "file_name": name} for number, name in enumerate(names)],
        "annotations": [{"image_id": str(names.index(name)), "caption": text} for name, text in ROWS],
    }
    karpathy = [
        {"filename": name, "split": "train", "sentences": [{"raw": text} for text in texts]}
        for name, texts in EXPECTED.items()
    ]
    assert read(tmp_path, "flickr", "results_20130124.token", saved(tokens)) == EXPECTED
    assert read(tmp_path, "imagefolder", "train/metadata.jsonl", saved(lines)) == EXPECTED
    assert (
        read(tmp_path, "coco", "c.json", saved(json.dumps(coco, indent=1, ensure_ascii=False)), captions="c.json")
        == EXPECTED
    )
    assert (
        read(tmp_path, "karpathy", "dataset_x.json", saved(json.dumps({"images": karpathy}, ensure_ascii=False)))
        == EXPECTED
    )


@pytest.mark.parametrize(
    "dialect", [{"delimiter": ";"}, {"delimiter": ","}, {"delimiter": "\t", "quoting": csv.QUOTE_ALL}]
)
def test_a_token_file_saved_by_a_spreadsheet(tmp_path, dialect):
    first, *rest = [(f"{name}#{number}", text) for number, (name, text) in enumerate(ROWS)]
    assert read(tmp_path, "flickr", "results_20130124.token", table(rest, first, **dialect)) == EXPECTED


@pytest.mark.parametrize(("kind", "name"), [("coco", "coco2014"), ("flickr8k", "flickr8k")])
def test_missing_data_names_the_fetch_command(tmp_path, kind, name):
    with pytest.raises(UserError, match=f"novelcap fetch {name}"):
        READERS[kind](Paired(kind=kind), tmp_path)


def test_stray_quotation_marks_between_tabs_are_text(tmp_path):
    content = 'caption\timage\n"Stop says a sign\ta.jpg\nA dog\tb.jpg\nA ruler of 12"\tc.jpg\n'
    expected = {"a.jpg": ['"Stop says a sign'], "b.jpg": ["A dog"], "c.jpg": ['A ruler of 12"']}
    assert read(tmp_path, "table", "captions.tsv", content) == expected


def test_columns_by_number(tmp_path):
    content = "rex\tmy best one\tA dog runs\n"
    found = read(tmp_path, "table", "captions.tsv", content, image_column="1", caption_column="3")
    assert found == {"rex": ["A dog runs"]}


def test_a_workbook_and_parquet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About these photos"])
    sheet = book.create_sheet("Captions")
    for row in [("My photos",), (), ("Image", "Caption"), *ROWS]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    images = [{"bytes": b"x", "path": name} for name in EXPECTED]
    pq.write_table(pa.table({"image": images, "caption": list(EXPECTED.values())}), tmp_path / "a.parquet")
    for name in ("a.xlsx", "a.parquet"):
        assert read(tmp_path, "table", name, (tmp_path / name).read_bytes(), captions=name) == EXPECTED
        with pytest.raises(UserError, match=f"Cannot read .*{name} as"):
            read(tmp_path, "table", name, "image,caption", captions=name)


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


def splits_and_notes(root, kind, **settings):
    images, _ = read_captioned(Paired(kind=kind, **settings), root)
    return {photo.file: photo.split for photo in images.photos}, " ".join(images.notes)


@pytest.mark.parametrize("metadata", ["root", "jsonl", "parquet", "table"])
@pytest.mark.parametrize(
    "folders",
    [
        ("train", "validation", "test"),
        ("Train", "Dev", "TEST"),
        ("data/training", "data/eval", "data/testing"),
        ("trainset", "valid", "holdout"),
        ("train2017", "val_images", "my-test-set"),
    ],
    ids=lambda folders: folders[0],
)
def test_a_layouts_own_splits_are_kept(tmp_path, folders, metadata):
    write(tmp_path, {f"{folder}/0.jpg": "" for folder in [*folders, "spare"]})
    record = {"file_name": "0.jpg", "text": "a dog"}
    for folder in folders:
        if metadata == "parquet":
            pq.write_table(pa.Table.from_pylist([record]), tmp_path / folder / "metadata.parquet")
        elif metadata == "jsonl":
            write(tmp_path, {f"{folder}/metadata.jsonl": json.dumps(record)})
    if metadata in ("root", "table"):
        name = "metadata.csv" if metadata == "root" else "captions.csv"
        write(tmp_path, {name: table([(f"{folder}/0.jpg", "a dog") for folder in folders], tuple(record))})
    splits, notes = splits_and_notes(tmp_path, "table" if metadata == "table" else "imagefolder")
    assert splits == {f"{folder}/0.jpg": split for folder, split in zip(folders, ("train", "val", "test"), strict=True)}
    assert "drew" not in notes
    assert metadata == "table" or "images in spare, so they are left out" in notes


@pytest.mark.parametrize(("kind", "name"), [("table", "captions.csv"), ("imagefolder", "metadata.csv")])
def test_bare_names_are_found_in_their_splits_folders(tmp_path, kind, name):
    expected = {f"{split}/{split[:2]}.jpg": split for split in ("train", "val", "test")}
    write(tmp_path, dict.fromkeys(expected, "") | {name: table([(Path(file).name, "a dog") for file in expected])})
    assert splits_and_notes(tmp_path, kind)[0] == expected


@pytest.mark.parametrize(
    ("name", "image"),
    [("{0}.csv", "images/{0}.jpg"), ("captions_{0}.csv", "images/{0}/{0}.jpg"), ("{0}/captions.csv", "{0}/0.jpg")],
)
def test_a_table_for_each_split(tmp_path, name, image):
    expected = {image.format(split): split for split in ("train", "val", "test")}
    for file, split in expected.items():
        write(tmp_path, {file: "", name.format(split): table([(Path(file).name, "a dog")])})
    splits, notes = splits_and_notes(tmp_path, "table")
    assert splits == expected
    assert "from the names of the tables" in notes


def test_root_metadata_beside_a_test_folder_of_its_own(tmp_path):
    write(tmp_path, {"metadata.csv": table([("train/0.jpg", "a dog"), ("val/0.jpg", "a dog")])})
    write(tmp_path, {"test/metadata.csv": table([("0.jpg", "a dog")])})
    assert splits_and_notes(tmp_path, "imagefolder")[0] == {f"{each}/0.jpg": each for each in ("train", "val", "test")}


def test_what_looks_like_a_split_is_named_when_one_is_drawn(tmp_path):
    rows = [(f"{number}.jpg", "a dog", number < 3) for number in range(20)]
    write(tmp_path, {"captions.csv": table(rows, ("image", "caption", "is_valid")), "test.txt": "0.jpg"})
    notes = splits_and_notes(tmp_path, "table")[1]
    assert "the field is_valid is not used" in notes
    assert f"test.txt in {tmp_path} is not used" in notes
    assert "is not used" not in splits_and_notes(tmp_path, "table", splits={"test": "test.txt"})[1]


def test_a_list_of_words_is_one_caption_unless_the_files_lists_hold_sentences(tmp_path):
    words = {"a.jpg": ["a", "wet", "dog"], "b.jpg": ["striped", "zebra", "grazing"]}
    expected = {"a.jpg": ["a wet dog"], "b.jpg": ["striped zebra grazing"]}
    assert read(tmp_path, "table", "captions.json", json.dumps(words)) == expected
    sentences = {"a.jpg": ["a wet dog", "a dog"], "b.jpg": ["dog", "puppy", "hound"]}
    assert read(tmp_path, "table", "captions.json", json.dumps(sentences)) == sentences


def test_folders_of_subjects_are_no_splits(tmp_path):
    rows = [(f"{folder}/{number}.jpg", "a photo") for folder in ("test_tube", "dog", "cat") for number in range(10)]
    write(tmp_path, {"captions.csv": table(rows)})
    splits, notes = splits_and_notes(tmp_path, "table")
    assert len(splits) == 30
    assert "drew 3 for val and 3 for test from the 30 training images" in notes


def test_a_split_column_under_another_name(tmp_path):
    rows = [("a.jpg", "x", "Training"), ("b.jpg", "x", "dev"), ("c.jpg", "x", "test")]
    write(tmp_path, {"captions.csv": table(rows, ("image", "caption", "Subset"))})
    assert splits_and_notes(tmp_path, "table") == ({"a.jpg": "train", "b.jpg": "val", "c.jpg": "test"}, "")


def test_names_without_a_suffix_give_the_same_files_and_split(tmp_path):
    names = [f"{number:03}" for number in range(20)]
    write(tmp_path, {f"{name}.jpg": "" for name in names})
    write(tmp_path, {"captions.csv": table([(f"{name}.jpg", "a dog") for name in names])})
    write(tmp_path, {"bare.txt": "".join(f"{name} a dog, wet\n" for name in names)})
    assert splits_and_notes(tmp_path, "table", captions="bare.txt") == splits_and_notes(tmp_path, "table")


def test_karpathys_blank_test_split_and_restval_are_noted(tmp_path):
    parts = ["train"] * 10 + ["val", "restval", "test"]
    images = [
        {
            "filename": f"{at}.jpg",
            "split": part,
            "sentences": [] if part == "test" else [{"raw": "<start> a dog <end>"}],
        }
        for at, part in enumerate(parts)
    ]
    write(tmp_path, {"dataset_x.json": json.dumps({"images": images})})
    splits, notes = splits_and_notes(tmp_path, "karpathy")
    assert len(splits) == 11
    for note in ("test split is empty", "drew 1 for test", "1 images of restval", "markers <start>, <end> are dropped"):
        assert note in notes
    photos = read_captioned(Paired(kind="karpathy", restval=True), tmp_path)[0].photos
    assert [photo.captions for photo in photos] == [["a dog"]] * 12
