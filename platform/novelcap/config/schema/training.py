"""Settings for optimisers, batches and the language model's text."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from novelcap.config.schema.base import Fraction, Settings, Share


class Training(Settings):
    """What every `train` section takes."""

    epochs: PositiveInt = 10
    """The most passes over the data."""
    max_steps: PositiveInt | None = None
    """Ends training after this many updates, even within an epoch."""
    batch_size: PositiveInt = 128
    """Examples in one update. The workers share them out, so their number does not change it."""
    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    """Adam, Adam with decoupled weight decay, or SGD with momentum."""
    rate: PositiveFloat = 0.002
    """The learning rate, for a loss that is summed within an example and averaged over the batch."""
    momentum: Fraction = 0.9
    """SGD's momentum, without dampening: a steady gradient moves a weight by rate / (1 - momentum) times itself."""
    weight_decay: NonNegativeFloat = 0.0
    """The weight of an L2 term on all parameters but biases, or AdamW's decay of them."""
    clip: PositiveFloat | None = 10.0
    """The largest norm of the whole gradient, or null for no clipping."""
    schedule: Literal["constant", "cosine", "step"] = "cosine"
    """How the rate falls: not at all, along half a cosine to zero, or in steps."""
    warm_up: NonNegativeInt = 0
    """The first updates, over which the rate rises from zero."""
    step_every: PositiveInt = 20_000
    """With `schedule: step`, the updates between two falls."""
    step_factor: Share = 0.5
    """With `schedule: step`, what each fall multiplies the rate by."""


class SentenceTraining(Training):
    """Training on sentences."""

    token_weight: PositiveFloat | None = None
    """Makes the loss on sentences this weight times the mean over tokens, as in Caffe, not the mean over sentences."""


class LanguageTraining(SentenceTraining):
    """Pre-training on all the text."""

    epochs: PositiveInt = 3
    """The most passes over the text."""


class Imagined(Settings):
    """Training on unpaired sentences, with image features and detections that are predicted from their words."""

    batch_size: PositiveInt = 16
    """Unpaired sentences in each update."""
    weight: PositiveFloat = 0.25
    """The weight of their mean loss beside the pairs'."""
    ridge: PositiveFloat = 3.0
    """The L2 penalty of the regression from words to inputs."""
    noise: NonNegativeFloat = 1.0
    """Multiplies the error, taken from a random real pair, that is added to each prediction."""


class CaptionerTraining(SentenceTraining):
    """Training on image-caption pairs, beside unpaired text and images."""

    patience: PositiveInt | None = 3
    """Epochs without a better validation score before stopping, or null never to stop early."""
    keep: Literal["best", "last"] = "best"
    """The epoch whose weights are kept. `last` suits a rate that falls to zero, if validation is too small to judge."""
    text_batch_size: PositiveInt = 128
    """Unpaired sentences in each update, for models with a text loss (LSTM-C and NOC)."""
    text_weight: NonNegativeFloat = 1.0
    """The weight of the text loss. 0 leaves it out."""
    image_batch_size: PositiveInt = 64
    """Unpaired images in each update, for models with an image loss (NOC)."""
    image_weight: NonNegativeFloat = 1.0
    """The weight of the image losses. 0 leaves them out."""
    imagined: Imagined | None = None
    """Trains any captioner on the sentences that have no image, too. `{}` turns it on."""


class SelfCritical(Training):
    """Tunes a trained captioner on the scores of its own samples (Rennie et al., CVPR 2017)."""

    epochs: PositiveInt = 1
    """The most passes over the paired images."""
    batch_size: PositiveInt = 32
    """Images in one update."""
    rate: PositiveFloat = 0.0001
    """The learning rate."""
    samples: Annotated[int, Field(ge=2)] = 5
    """Captions drawn for each image. Each is compared with the mean of the others."""
    f1_weight: NonNegativeFloat = 0.0
    """The reward for naming an image's novel objects and no others, beside CIDEr as a fraction. Above 0, the images
    without sentences are sampled too."""


class Text(Settings):
    """The vocabulary and the language model's text."""

    corpora: Annotated[list[str], Field(min_length=1)] = ["captions"]
    """The text to learn from: `captions`, and names from `data.corpora`."""
    min_count: PositiveInt = 5
    """How often a word must occur to be in the vocabulary. Novel words always are."""
    max_vocabulary: PositiveInt = 80_000
    """External corpora add their commonest words until the vocabulary has this many."""
    max_words: PositiveInt = 20
    """Longer training sentences are cut."""
    train: LanguageTraining = LanguageTraining()
    """Pre-training of the language model."""
