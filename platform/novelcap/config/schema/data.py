"""Settings for the images, captions and text that a job reads."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from novelcap.config.schema.base import Fraction, Settings, Share, Split


class Paired(Settings):
    """A set of captioned images."""

    kind: Literal["flickr8k", "flickr", "coco", "karpathy", "table", "imagefolder", "scenes"]
    root: str = "."
    captions: str | None = None
    images: str | None = None
    year: Literal[2014, 2017] | None = None
    splits: dict[Split, str] = {}
    restval: bool = False
    image_column: str | None = None
    caption_column: str | None = None
    val_share: Fraction = 0.1
    test_share: Fraction = 0.1
    split_seed: int = 0
    scenes: Annotated[int, Field(ge=50)] = 1200


class Classes(Settings):
    """Folders of images, one a class, for the ImageNet protocol."""

    root: str
    mapping: str | None = None
    list: str | None = None
    test_share: Annotated[float, Field(gt=0, lt=1)] = 0.25
    val_share: Annotated[float, Field(gt=0, lt=1)] = 0.1


class Corpus(Settings):
    path: str
    format: Literal["auto", "text", "wikiextractor", "jsonl", "parquet", "bnc"] = "auto"
    column: str = "text"
    weight: PositiveFloat = 1.0
    keep: Literal["all", "novel"] = "all"
    min_words: PositiveInt = 4
    max_words: PositiveInt = 50


class Data(Settings):
    paired: Paired
    held_out: str | list[str] | dict[str, list[str]] | None = None
    classes: Classes | None = None
    corpora: dict[str, Corpus] = {}
    glove: str | None = None
    max_bad_images: Share = 0.01

    @model_validator(mode="after")
    def _one_protocol(self) -> Self:
        if self.held_out and self.classes:
            raise ValueError("give the novel objects in only one of data.held_out and data.classes")
        if "captions" in self.corpora:
            raise ValueError("the corpus name 'captions' stands for the training captions; choose another")
        return self
