"""Settings that captioners share, and those of decoding. A captioner's own are in its file."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from novelcap.config.schema.base import Fraction, Settings, Share


class ModelSettings(Settings):
    """What a captioner reads. A field from one of novelcap's subclasses is `model.NAME`, yours `model.options.NAME`."""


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


class Model(Settings):
    """What any `model` section holds. `models/section.py` adds the settings that the built-in captioners declare."""

    kind: str = "lstm_c"
    """The name of a built-in captioner, or your own as `module:Class`."""
    standardize: bool = True
    """Scales image features by the paired images' mean and deviation."""
    options: dict[str, Any] = {}
    """The options of your own captioner, or of one that is not trained."""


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
