import torch
from released_captioner import GruCaptioner


class UnpackingCaptioner(GruCaptioner):
    """It takes its images for a pair, and reads `hidden`, which is not in `uses`."""

    detector = "objects"
    uses = (*GruCaptioner.uses, "dropout")

    def __init__(self, setup):
        super().__init__(setup)
        self.objects = torch.nn.Sequential(
            torch.nn.Linear(len(setup.detected_words), setup.settings.hidden),
            torch.nn.Linear(setup.settings.hidden, self.image.out_features),
        )

    def start(self, images):
        features, objects = images
        return ((self.image(self.standardize(features)) + self.objects(objects)).tanh(),)
