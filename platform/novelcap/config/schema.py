"""Every setting of a job. docs/jobs.md is the reference."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

Share = Annotated[float, Field(ge=0, le=1)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Split = Literal["train", "val", "test"]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True, coerce_numbers_to_str=True
    )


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
        if bool(self.held_out) == bool(self.classes):
            raise ValueError("give the novel objects in exactly one of data.held_out and data.classes")
        if "captions" in self.corpora:
            raise ValueError("the corpus name 'captions' stands for the training captions; choose another")
        return self


class Backbone(Settings):
    name: str = "facebook/dinov2-small"
    weights: str = "pretrained"
    layer: Literal["fc7", "fc8"] = "fc7"
    image_size: Annotated[int, Field(ge=32)] | None = None
    fit: Literal["crop", "squash", "pad"] = "crop"
    grid: NonNegativeInt = 4


class Training(Settings):
    epochs: PositiveInt = 10
    max_steps: PositiveInt | None = None
    batch_size: PositiveInt = 128
    optimizer: Literal["adam", "sgd"] = "adam"
    rate: PositiveFloat = 0.002
    momentum: Fraction = 0.9
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat | None = 10.0
    schedule: Literal["constant", "cosine", "step"] = "cosine"
    step_every: PositiveInt = 20_000
    step_factor: Share = 0.5


class Finetune(Settings):
    from_block: PositiveInt = 3
    image_size: Annotated[int, Field(ge=32)] | None = None
    fit: Literal["crop", "squash", "pad"] = "pad"
    head_rate: PositiveFloat = 10.0


class Head(Settings):
    """What the three detectors have in common."""

    hidden: NonNegativeInt = 0
    dropout: Fraction = 0.0
    train: Training = Training()


class Detector(Head):
    """The multiple-instance detector of caption words."""

    words: PositiveInt = 1000
    pooling: Literal["noisy_or", "attention"] = "noisy_or"
    merge_forms: bool = False
    calibration_share: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    bias: float | None = None
    loss_weight: PositiveFloat = 1.0
    finetune: Finetune | None = None


class Classifier(Head):
    """The softmax classifier of data.classes."""

    background: bool = False
    finetune: Finetune | None = None


class Lexical(Head):
    """DCC's multi-label classifier."""

    concepts: str | None = None
    count: PositiveInt = 471


class Text(Settings):
    corpora: Annotated[list[str], Field(min_length=1)] = ["captions"]
    min_count: PositiveInt = 5
    max_vocabulary: PositiveInt = 80_000
    max_words: PositiveInt = 20
    train: Training = Training(epochs=3)


class Dcc(Settings):
    transfer: Literal["direct", "delta", "none"] = "direct"
    own_weight: NonNegativeFloat = 6.0
    delta_epochs: PositiveInt = 1
    delta_rate: PositiveFloat = 0.1


class Noc(Settings):
    image_dropout: Fraction = 0.5
    image_rate: PositiveFloat = 1.0


class Model(Settings):
    kind: str = "lstm_c"
    lambda_: Share = Field(0.2, alias="lambda")
    words: Literal["one_hot", "glove", "one_hot+glove"] = "one_hot+glove"
    embedding: PositiveInt = 128
    hidden: PositiveInt = 256
    dropout: Fraction = 0.2
    standardize: bool = True
    novel_words: Literal["both", "copy_only"] = "both"
    delta_power: PositiveFloat = 1.0
    gate: Literal["fixed", "learnt"] = "fixed"
    borrow: Literal["embedding", "whole"] = "embedding"
    borrow_below: NonNegativeInt = 1
    neighbours: PositiveInt = 5
    dcc: Dcc = Dcc()
    noc: Noc = Noc()
    options: dict[str, Any] = {}


class CaptionerTraining(Training):
    patience: PositiveInt | None = 3
    text_batch_size: PositiveInt = 128
    text_weight: NonNegativeFloat = 1.0
    image_batch_size: PositiveInt = 64
    image_weight: NonNegativeFloat = 1.0


class Constraints(Settings):
    threshold: Share = 0.5
    max_objects: Annotated[int, Field(ge=1, le=3)] = 1
    forbid_below: Share = 0.0


class Decode(Settings):
    method: Literal["greedy", "sample", "beam", "constrained"] = "greedy"
    ban_previous: bool = True
    name_once: bool = False
    max_words: PositiveInt = 20
    beam_size: PositiveInt = 3
    length_penalty: NonNegativeFloat = 0.0
    samples: PositiveInt = 25
    temperature: PositiveFloat = 0.5
    constraints: Constraints = Constraints()
    lambda_: Share | None = Field(None, alias="lambda")


class Select(Settings):
    metrics: Annotated[list[Literal["f1_average", "cider", "accuracy", "novel"]], Field(min_length=1)] | None = None


class Evaluate(Settings):
    test: Literal["selected", "all", "none"] = "selected"
    resamples: Annotated[int, Field(ge=100)] = 1000


class Asha(Settings):
    min_epochs: PositiveInt = 1
    reduction: Annotated[int, Field(ge=2)] = 3


class Sweep(Settings):
    space: str
    sampler: Literal["auto", "grid", "random", "tpe"] = "auto"
    objectives: list[str] = []
    trials: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    concurrency: PositiveInt | None = None
    random_trials: PositiveInt = 5
    asha: Asha | None = None
    storage: str | None = None
    seed: int = 0


class Request(Settings):
    """What one worker of a stage gets. Null means a share of what the cluster has."""

    workers: PositiveInt | None = None
    cpus: PositiveInt | None = None
    gpus: NonNegativeFloat | None = None


class Resources(Settings):
    extract: Request = Request()
    detector: Request = Request()
    train: Request = Request()
    wait_minutes: NonNegativeFloat = 0.0


JOB_NAME = r"\w[\w.+-]*"  # safe as a folder's name, and in an MLflow query


class Job(Settings):
    format: Literal[1] = 1
    name: Annotated[str, Field(pattern=f"^{JOB_NAME}$", max_length=100)]
    description: str = ""
    data: Data
    backbone: Backbone = Backbone()
    detector: Detector = Detector()
    classifier: Classifier = Classifier()
    lexical: Lexical = Lexical()
    text: Text = Text()
    model: Model = Model()
    train: CaptionerTraining = CaptionerTraining()
    decode: Decode = Decode()
    select: Select = Select()
    evaluate: Evaluate = Evaluate()
    seeds: Annotated[list[NonNegativeInt], Field(min_length=1)] = [0]
    rows: dict[str, dict[str, Any]] = {}
    sweep: Sweep | None = None
    resources: Resources = Resources()
    smoke: bool = False

    @property
    def selection(self) -> list[str]:
        """The validation metrics whose sum picks the epoch, the trial and the best model."""
        return list(self.select.metrics or (["accuracy"] if self.data.classes else ["f1_average", "cider"]))
