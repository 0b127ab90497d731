import csv
import io
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from novelcap.config.schema import Paired
from novelcap.data.dataset import READERS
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
        ("a.jpg,a dog\n", "has no header"),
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
        assert read(Path(root), "table", "captions.csv", content) == {
            "a.jpg": [" ".join(text.split()) for text in texts]
        }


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
    karpathy.append({"filename": "c.jpg", "split": "restval", "sentences": [{"raw": "left out"}]})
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
