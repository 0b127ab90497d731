import torch

from novelcap import Captioner


class GruCaptioner(Captioner):
    title = "GRU"
    uses = ("embedding", "options")

    def __init__(self, setup):
        super().__init__(setup)
        width = setup.settings.options.get("width", 256)
        self.image = torch.nn.Linear(setup.feature_width, width)
        self.words = torch.nn.Embedding(len(setup.vocabulary), setup.settings.embedding)
        self.cell = torch.nn.GRUCell(setup.settings.embedding, width)
        self.output = torch.nn.Linear(width, len(setup.vocabulary))

    def start(self, images):
        return (self.image(self.standardize(images.features)).tanh(),)

    def step(self, words, state):
        hidden = self.cell(self.words(words), state[0])
        return self.output(hidden).log_softmax(1), (hidden,)
