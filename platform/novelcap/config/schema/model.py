"""Settings for the captioner and its decoding. A job's `model` section joins the settings of all built-in models."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from novelcap.config.schema.base import Fraction, Settings, Share


class ModelSettings(Settings):
    """What a captioner reads. A field from a class in this file is `model.NAME`, any other `model.options.NAME`."""


class LanguageSettings(ModelSettings):
    """Word vectors and the LSTM. Lambda is not among them, so a sweep over it shares one language model."""

    words: Literal["one_hot", "glove", "one_hot+glove"] = "one_hot+glove"
    """A word's vector: a learnt embedding, frozen GloVe, or the two side by side."""
    embedding: PositiveInt = 128
    """The width of the learnt embedding."""
    hidden: PositiveInt = 256
    """The width of the LSTM."""
    dropout: Fraction = 0.2
    """Dropout on the LSTM's inputs and outputs."""


class BorrowingSettings(LanguageSettings):
    """For models that give a novel word with too little text the vector of its neighbours."""

    borrow: Literal["embedding", "whole"] = "embedding"
    """What a word with too little text takes from its neighbours: the learnt embedding, or GloVe's part too."""
    borrow_below: NonNegativeInt = 1
    """A novel word borrows if the text holds it fewer times than this."""
    external_words: Literal["borrow", "own"] = "borrow"
    """`borrow` counts only the captions towards that, since other text gives a word a vector that suits no caption.
    `own` counts external corpora too, for those that read like captions."""
    neighbours: PositiveInt = 5
    """How many of its nearest seen nouns, by GloVe, it takes the mean of."""
    freeze_words: bool = True
    """Whether the learnt embedding stays as pre-training left it. GloVe's part always does."""


class LstmCSettings(BorrowingSettings):
    lambda_: Share = Field(0.2, alias="lambda")
    """LSTM-C: the weight of generating a word that can also be copied. Copying has the rest."""
    novel_words: Literal["both", "copy_only"] = "copy_only"
    """LSTM-C: the paper generates only the words of the pairs. `both` also generates those of the unpaired text."""
    copy_words: Literal["all", "content"] = "all"
    """LSTM-C: the detector's words that can be copied. `content` leaves out function words."""
    novel_in_pairs: bool = True
    """LSTM-C: whether a novel word counts as a wrong answer in the pairs. False leaves it out of their softmax."""
    text_branches: Literal["generative", "both"] = "generative"
    """LSTM-C: the branches that the text loss trains. With `both`, a sentence's own words count as detected."""
    copy_rate: PositiveFloat | None = None
    """LSTM-C: the copy branch's learning rate, as a multiple of the job's. Null is 20 under SGD, and 1 under Adam."""
    delta_power: PositiveFloat = 1.0
    """LSTM-C: the detector's probabilities are raised to this power."""
    gate: Literal["fixed", "learnt"] = "fixed"
    """LSTM-C: `learnt` predicts lambda at each step, starting from `lambda`."""


class Dcc(Settings):
    transfer: Literal["direct", "delta", "none"] = "direct"
    """How a novel word gets the weights of its nearest seen concept. `none` is the control."""
    own_weight: NonNegativeFloat = 6.0
    """The starting weight from each seen concept to its own word."""
    delta_epochs: PositiveInt = 1
    """With `delta`, the last epochs, which tune the language weights as well as the image weights."""
    delta_rate: PositiveFloat = 0.1
    """The share of the learning rate in those epochs."""


class DccSettings(LanguageSettings):
    dcc: Dcc = Dcc()
    """DCC's own settings."""


class Noc(Settings):
    image_dropout: Fraction = 0.5
    """Dropout on the image feature."""
    image_rate: PositiveFloat = 1.0
    """The image weights' share of the learning rate."""


class NocSettings(BorrowingSettings):
    noc: Noc = Noc()
    """NOC's own settings."""


class Transformer(Settings):
    layers: PositiveInt = 2
    """Decoder layers."""
    width: PositiveInt = 192
    """The width of each layer, and of the word embedding."""
    heads: PositiveInt = 4
    """Attention heads. They must divide `width`."""
    dropout: Fraction = 0.1
    """Dropout on the inputs, and on what each layer adds."""
    image_dropout: Fraction = 0.3
    """Dropout on the image's features."""
    regions: NonNegativeInt = 3
    """The stored regions are averaged down to this many cells a side, which it attends to. 0 leaves them out."""
    detections: PositiveInt = 10
    """How many of the detector's best-scoring content words it attends to and can copy."""
    label_smoothing: Fraction = 0.0
    """The share of each target that is spread over all words."""
    novel_in_pairs: bool = False
    """Whether a novel word counts as a wrong answer in real pairs. False leaves it out of their softmax."""

    @model_validator(mode="after")
    def _whole_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.width}")
        return self


class TransformerSettings(ModelSettings):
    transformer: Transformer = Transformer()
    """The transformer's own settings."""


class Model(TransformerSettings, NocSettings, DccSettings, LstmCSettings):
    """The captioner. Each kind reads only its own settings."""

    kind: str = "lstm_c"
    """`lstm_c`, `lrcn`, `dcc`, `noc`, `transformer`, or your own as `module:Class`."""
    standardize: bool = True
    """Scales image features by the paired images' mean and deviation."""
    options: dict[str, Any] = {}
    """The settings that your own model adds."""


class Constraints(Settings):
    threshold: Share = 0.5
    """A novel object that the detector scores this high must be named, in a form that the text uses."""
    max_objects: Annotated[int, Field(ge=1, le=3)] = 1
    """The most objects that a caption is made to name, best-scoring first."""
    forbid_below: Share = 0.0
    """A novel object that scores less may not be named."""


class Decode(Settings):
    """How captions are searched for. Epochs are compared by greedy decoding, so another method trains nothing again."""

    method: Literal["greedy", "sample", "beam", "constrained"] = "greedy"
    """The likeliest word each time, the likeliest of several samples, beam search, or constrained beam search."""
    ban_previous: bool = True
    """No word twice in a row."""
    name_once: bool = False
    """No novel object twice in a caption."""
    ban_repeats: Annotated[int, Field(ge=2)] | None = None
    """No phrase of this many words twice in a caption."""
    ban_echo: bool = False
    """No word on both sides of "and", as in "a white and white dog" or "a woman and a woman"."""
    max_words: PositiveInt = 20
    """The longest caption."""
    beam_size: PositiveInt = 3
    """The captions that beam search keeps open."""
    length_penalty: NonNegativeFloat = 0.0
    """Samples and beams are ranked by log-probability divided by length to this power."""
    consensus: bool = False
    """Beam search returns, of the captions that it meets, the one that shares most phrases with the model's samples."""
    samples: PositiveInt = 25
    """With `sample` or `consensus`, how many captions are drawn."""
    temperature: PositiveFloat = 0.5
    """With `sample` or `consensus`, the temperature of the draws."""
    constraints: Constraints = Constraints()
    """With `constrained`, which objects a caption must and must not name."""
    lambda_: Share | None = Field(None, alias="lambda")
    """Decodes LSTM-C at another lambda than it was trained with."""

    @property
    def draws(self) -> bool:
        """Whether the search takes random samples."""
        return self.method == "sample" or (self.consensus and self.method != "greedy")
