"""Data sets as the Hub, img2dataset and other computers store them give what a folder and a table give."""

import io
import json
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from helpers import Project
from novelcap.config.loader import load_job
from novelcap.errors import UserError
from novelcap.planning.data import read_data

SPLITS = ["train"] * 6 + ["validation"] * 2 + ["test"] * 2
PHOTOS = [
    (f"{number:02}", f"photo {number}".encode(), [f"A café with {number} dogs", "Some dogs"], split)
    for number, split in enumerate(SPLITS)
]
EXPECTED = {content: (captions, split.replace("validation", "val")) for _, content, captions, split in PHOTOS}


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), stream := io.BytesIO())
    return stream.getvalue()


def arrow(rows):
    table, stream = pa.Table.from_pylist(rows), io.BytesIO()
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table)
    return stream.getvalue()


def tar(files, mode="w"):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode=mode) as archive:
        for name, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()


def by_split(name, pack):
    return {name.format(split): pack([photo for photo in PHOTOS if photo[3] == split]) for split in set(SPLITS)}


def hub_rows(photos, path="{}.jpg"):
    return [
        {"image": {"bytes": content, "path": path and path.format(key)}, "caption": captions}
        for key, content, captions, _ in photos
    ]


def beside(photos, folder="", text="{}.txt", encoding="utf-8"):
    files = {f"{folder.format(split)}{key}.jpg": content for key, content, _, split in photos}
    for key, _, captions, split in photos:
        files[folder.format(split) + text.format(key)] = "\r\n".join(captions).encode(encoding)
    return files


def with_json(photos):
    files = {f"{key}.jpg": content for key, content, _, _ in photos}
    return files | {f"{key}.json": json.dumps({"caption": texts, "split": split}) for key, _, texts, split in photos}


def with_paths(prefix):
    lines = [f"{prefix}{key}.jpg,{text},{split}\n" for key, _, texts, split in PHOTOS for text in texts]
    photos = {f"images/{key}.jpg": content for key, content, _, _ in PHOTOS}
    return photos | {"captions.csv": "image,caption,split\n" + "".join(lines)}


LAYOUTS = {
    "the Hub's Parquet": by_split("data/{}-00000-of-00001.parquet", lambda photos: parquet(hub_rows(photos))),
    "no names": by_split("default/{}/0000.parquet", lambda photos: parquet(hub_rows(photos, None))),
    "one name for all": by_split("{}.parquet", lambda photos: parquet(hub_rows(photos, "/tmp/image.jpg"))),
    "a row for each caption": by_split(
        "{}.parquet",
        lambda photos: parquet([{"jpg": photo[1], "txt": text} for photo in photos for text in photo[2]]),
    ),
    "a split column": {
        "test-0.parquet": parquet([row | {"split": split} for row, split in zip(hub_rows(PHOTOS), SPLITS, strict=True)])
    },
    "save_to_disk": by_split("{}/data-00000-of-00001.arrow", lambda photos: arrow(hub_rows(photos)))
    | by_split("{}/state.json", lambda _: "{}"),
    "WebDataset": by_split("pets-{}-000.tar", lambda photos: tar(beside(photos, encoding="cp1252"))),
    "img2dataset": {"00000.tar": tar(with_json(PHOTOS)), "00000.parquet": parquet([{"key": "00", "caption": "x"}])},
    "a packed folder": {"pets.tar.gz": tar(beside(PHOTOS, "./pets/{}/") | {"pets/._00.jpg": "x"}, "w:gz")},
    "a text beside each photo": beside(PHOTOS, "{}/", encoding="utf-16"),
    "a text after the suffix": beside(PHOTOS, "{}/", "{}.jpg.caption"),
    "JSON beside each photo": with_json(PHOTOS),
}


def read(root, files, kind="table", **paired):
    project = Project(root)
    write(project.data, files)
    job = load_job(project.job({"data.paired": {"kind": kind, "root": "."} | paired, "data.held_out": None})).job
    return read_data(job, project.cache, project.data)


def contents(dataset):
    return {dataset.path(row).read_bytes(): (photo.captions, photo.split) for row, photo in enumerate(dataset.photos)}


@pytest.mark.parametrize("kind", ["table", "imagefolder"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_each_photo_its_captions_and_split(tmp_path, layout, kind):
    dataset = read(tmp_path, LAYOUTS[layout], kind)
    assert (contents(dataset), len(dataset.photos)) == (EXPECTED, len(PHOTOS))
    assert sum(path.is_file() for path in (tmp_path / "data").rglob("*")) == len(LAYOUTS[layout])


@pytest.mark.parametrize(
    "prefix", ["/content/drive/My Drive/images/", "C:\\Users\\me\\", "../input/pets/", "https://example.org/a/"]
)
def test_paths_of_another_computer(tmp_path, prefix):
    dataset = read(tmp_path, with_paths(prefix))
    assert contents(dataset) == EXPECTED
    assert "10 paths lead to no file here" in dataset.captioned.notes[0]


def test_a_path_that_fits_two_files_is_refused(tmp_path):
    with pytest.raises(UserError, match="fits several images"):
        read(tmp_path, with_paths("/content/") | {"thumbnails/00.jpg": "small"})


def test_a_missing_photo_does_not_take_another_photos_file(tmp_path):
    files = with_paths(f"{tmp_path}/data/images/")
    files["captions.csv"] += f"{tmp_path}/data/cats/00.jpg,A cat,train\n"
    dataset = read(tmp_path, files)
    assert [photo.captions for row, photo in enumerate(dataset.photos) if not dataset.path(row).exists()] == [["A cat"]]


def test_a_member_cannot_be_written_outside_the_cache(tmp_path):
    dataset = read(tmp_path, {"all.tar": tar(beside(PHOTOS, "/../../../../{}/"))})
    assert contents(dataset) == EXPECTED
    assert all(
        path.is_relative_to(dataset.captioned.root) for path in tmp_path.parent.glob(f"{tmp_path.name}/**/*.jpg")
    )


def test_what_lacks_a_photo_or_a_caption_is_counted(tmp_path):
    rows = [*hub_rows(PHOTOS), {"image": None, "caption": ["A lost dog"]}]
    assert "1 records of the shards have no photo" in " ".join(
        read(tmp_path / "a", {"a.parquet": parquet(rows)}).captioned.notes
    )
    for name, files in {
        "b": beside(PHOTOS) | {"x.jpg": "x"},
        "c": {"a.tar": tar(beside(PHOTOS) | {"x.jpg": "x"})},
    }.items():
        assert "1 photos have no caption beside them" in " ".join(read(tmp_path / name, files).captioned.notes)


TWO_COLUMNS = {"a.parquet": parquet([{"jpg": b"small", "png": photo[1], "text": "A dog"} for photo in PHOTOS])}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (TWO_COLUMNS, r"has photos in jpg, png.*image_column"),
        ({"a.parquet": parquet([{"image": b"x", "label": 3}])}, r"a\.parquet.*label.*caption_column"),
        ({"a.tar": tar(beside(PHOTOS))[:2600]}, r"Cannot read .*a\.tar as a tar"),
        ({"a.tar": tar({"0.jpg": "x"})}, "no photo with a .txt or .json"),
        ({"0.jpg": "x", "0.txt": "3 0.5 0.5 0.1 0.1"}, "hold no words"),
        ({"captions.csv": "image,caption,note\n0.jpg,,a dog\n"}, r"captions of all 1 images .* are empty.*note"),
        ({"captions.csv": "image,caption,split\n0.jpg,,train\n1.jpg,a dog,test\n"}, "all training images are empty"),
    ],
    ids=range(7),
)
def test_a_refusal_names_its_cause(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, files)


def test_the_column_of_photos_can_be_named(tmp_path):
    assert contents(read(tmp_path, TWO_COLUMNS, image_column="png")).keys() == EXPECTED.keys()


def test_training_on_shards_gives_the_captions_of_the_same_photos_in_a_folder(project):
    dataset = project.plan().captioner.dataset
    photos = [
        (f"{row:03}", dataset.path(row).read_bytes(), photo.captions, photo.split)
        for row, photo in enumerate(dataset.photos)
    ]
    write(project.data / "loose", beside(photos, "{}/"))
    for split in ("train", "val", "test"):
        write(project.data, {f"hub/{split}.parquet": parquet(hub_rows(photo for photo in photos if photo[3] == split))})
    loose, hub = (project.trained({"data.paired": {"kind": "table", "root": root}}) for root in ("loose", "hub"))
    assert hub.captions["test"].predictions().captions == loose.captions["test"].predictions().captions
    assert len(hub.captions["test"].predictions().captions) == 25
