"""Settings for the captioner and its decoding. A job's `model` section joins the settings of all built-in models."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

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
    neighbours: PositiveInt = 5
    """How many of its nearest seen nouns, by GloVe, it takes the mean of."""


class LstmCSettings(BorrowingSettings):
    lambda_: Share = Field(0.2, alias="lambda")
    """LSTM-C: the weight of generating a word that can also be copied. Copying has the rest."""
    novel_words: Literal["both", "copy_only"] = "both"
    """LSTM-C: whether novel words that the text holds can be generated as well as copied."""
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


class Model(NocSettings, DccSettings, LstmCSettings):
    """The captioner. Each kind reads only its own settings."""

    kind: str = "lstm_c"
    """`lstm_c`, `lrcn`, `dcc`, `noc`, or your own as `module:Class`."""
    standardize: bool = True
    """Scales image features by the paired images' mean and deviation."""
    options: dict[str, Any] = {}
    """The settings that your own model adds."""


class Constraints(Settings):
    threshold: Share = 0.5
    """A novel object that the detector scores this high must be named, in any of its forms."""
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
    max_words: PositiveInt = 20
    """The longest caption."""
    beam_size: PositiveInt = 3
    """The captions that beam search keeps open."""
    length_penalty: NonNegativeFloat = 0.0
    """Samples and beams are ranked by log-probability divided by length to this power."""
    samples: PositiveInt = 25
    """With `sample`, how many captions are drawn."""
    temperature: PositiveFloat = 0.5
    """With `sample`, the temperature of the draws."""
    constraints: Constraints = Constraints()
    """With `constrained`, which objects a caption must and must not name."""
    lambda_: Share | None = Field(None, alias="lambda")
    """Decodes LSTM-C at another lambda than it was trained with."""
