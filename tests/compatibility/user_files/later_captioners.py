import torch

from novelcap import Captioner, GeneratingCaptioner, LanguageSettings, ModelSettings


class DeclaringSettings(LanguageSettings):
    layers: int = 1


class DeclaringCaptioner(Captioner):
    settings_class = DeclaringSettings
    sees = ("regions",)

    def __init__(self, setup):
        super().__init__(setup)
        hidden, layers = self.settings.hidden, self.settings.layers
        deeper = [torch.nn.Linear(hidden, hidden) for _ in range(layers - 1)]
        self.image = torch.nn.Sequential(torch.nn.Linear(setup.region_width, hidden), *deeper)
        self.words = torch.nn.Embedding(len(setup.vocabulary), self.settings.embedding)
        self.cell = torch.nn.GRUCell(self.settings.embedding, hidden)
        self.output = torch.nn.Linear(hidden, len(setup.vocabulary))

    def start(self, images):
        return (self.image(images.regions.mean(1)).tanh(),)

    def step(self, words, state):
        hidden = self.cell(self.words(words), state[0])
        return self.output(hidden).log_softmax(1), (hidden,)


class BagSettings(ModelSettings):
    length: int = 6


class BagCaptioner(GeneratingCaptioner):
    """Its caption is the likeliest words, in no order of grammar."""

    settings_class = BagSettings

    def __init__(self, setup):
        super().__init__(setup)
        self.output = torch.nn.Linear(setup.feature_width, len(setup.vocabulary))

    def tokenize(self, sentences):
        bags = torch.zeros(len(sentences), len(self.setup.vocabulary))
        for bag, sentence in zip(bags, sentences, strict=True):
            bag[self.setup.vocabulary.encode(sentence.lower().rstrip(".").split())] = 1
        return bags

    def pair_loss(self, images, text):
        scores = self.output(self.standardize(images.features))
        return torch.nn.functional.binary_cross_entropy_with_logits(scores, text, reduction="sum")

    def generate(self, images, settings):
        likeliest = self.output(self.standardize(images.features)).topk(self.settings.length).indices
        return [self.setup.vocabulary.decode(words) for words in likeliest.tolist()]
