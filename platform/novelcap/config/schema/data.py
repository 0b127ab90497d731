"""Settings for the images, captions and text that a job reads."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from novelcap.config.schema.base import Fraction, Settings, Share, Split


class Paired(Settings):
    """A set of captioned images."""

    kind: Literal["flickr8k", "flickr", "coco", "nocaps", "karpathy", "table", "imagefolder", "scenes"]
    """The data set's layout; `scenes` is the demo's generated data."""
    root: str = "."
    """Its folder, under --data."""
    captions: str | None = None
    """The file of captions under `root`, in place of the layout's usual one."""
    images: str | None = None
    """The folder of images under `root`, in place of the layout's usual one."""
    needs_photos: bool = True
    """False lets the folder of images be absent. `backbone.features` implies it."""
    year: Literal[2014, 2017] | None = None
    """COCO's edition; by default the first that is there."""
    splits: dict[Split, str] = {}
    """For any of train, val and test, a file under --data with one image id or file name a line."""
    restval: bool = False
    """Whether to train on the `restval` part of Karpathy's split too."""
    image_column: str | None = None
    """The column or field that names the image: its heading, or its number from 1 in a table without a header."""
    caption_column: str | None = None
    """The column or field that holds the captions, given in the same way."""
    val_share: Fraction = 0.1
    """The share of the training images that validates, if the data has no val split."""
    test_share: Fraction = 0.1
    """The share of the training images that is tested, if the data has no test split."""
    split_seed: int = 0
    """Seeds the drawing of a split that the data lacks, and of the folds."""
    folds: Annotated[int, Field(ge=2, le=20)] | None = None
    """Cross-validation: the images of all splits are dealt into this many folds, and each is tested once."""
    scenes: Annotated[int, Field(ge=50)] = 1200
    """How many images to generate, for the kind `scenes`."""


class Classes(Settings):
    """Folders of images, one a class, for the ImageNet protocol."""

    root: str
    """The folder under --data that holds the class folders, or ImageNet's `train` folder."""
    mapping: str | None = None
    """A file that names the folders' WordNet ids or numbers; by default one of the usual files in `root`."""
    list: str | None = None
    """The classes to use, as `novelcap classes` writes them; by default every folder."""
    splits: dict[Split, str] = {}
    """Lists of ImageNet images for train and test, such as NOC's, which then decide the classes and the split."""
    test_share: Annotated[float, Field(gt=0, lt=1)] = 0.25
    """The share of each class that is tested, unless `splits` is given."""
    val_share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """The share of the rest of each class that validates."""

    @model_validator(mode="after")
    def _one_source_of_classes(self) -> Self:
        if self.splits and not {"train", "test"} <= self.splits.keys():
            raise ValueError("data.classes.splits needs both a train and a test list")
        if self.splits and self.list:
            raise ValueError("data.classes.splits decides the classes, so set data.classes.list to null")
        return self


class Corpus(Settings):
    """External text for the language model."""

    path: str
    """A file or a folder under --data. Files may be gzip or bzip2."""
    format: Literal["auto", "text", "wikiextractor", "jsonl", "parquet", "bnc"] = "auto"
    """How the files are read; `auto` goes by each file's name and first line."""
    column: str = "text"
    """The field that holds the text, in JSON Lines and Parquet."""
    weight: PositiveFloat = 1.0
    """Passes over the corpus in an epoch; the captions have 1."""
    keep: Literal["all", "novel"] = "all"
    """`novel` keeps only the sentences that name a novel object."""
    min_words: PositiveInt = 4
    """Shorter sentences are dropped."""
    max_words: PositiveInt = 50
    """Longer sentences are dropped."""


class Data(Settings):
    """All that a job reads."""

    paired: Paired
    """The captioned images."""
    benchmark: str | None = None
    """The rules that captions are scored by: a built-in name, or `module:Class`. By default the data imply them."""
    benchmark_options: dict[str, Any] = {}
    """The settings that your benchmark's `settings_class` declares."""
    held_out: str | list[str] | dict[str, list[str]] | None = None
    """The novel objects: a protocol's name, a file, a list of names, or names with their other forms."""
    classes: Classes | None = None
    """Novel objects from class folders instead. With neither, the job is plain captioning."""
    corpora: dict[str, Corpus] = {}
    """External text, by a name that `text.corpora` can use."""
    glove: str | None = None
    """The file of word vectors, under --data."""
    max_bad_images: Share = 0.01
    """The share of images that may be unreadable, and skipped, before the job stops."""

    @model_validator(mode="after")
    def _one_protocol(self) -> Self:
        if self.held_out and self.classes:
            raise ValueError("give the novel objects in only one of data.held_out and data.classes")
        if self.paired.folds and (self.classes or self.paired.kind == "nocaps"):
            raise ValueError("data.paired.folds needs references for every image, which class folders and nocaps lack")
        if "captions" in self.corpora:
            raise ValueError("the corpus name 'captions' stands for the training captions; choose another")
        return self
