"""Greedy and beam decoding at the paper's sizes, against one image at a time."""

import torch

from benchmarks.measure import report_rates, timed
from benchmarks.options import sized
from benchmarks.paper_model import COPIED, FEATURES, Plain, paper_model
from novelcap.config.schema import Decode
from novelcap.decoding.decode import decode
from novelcap.devices import default_device
from novelcap.models.contract import Images

# About a real caption's length. With random weights none ends by itself.
WORDS, BASELINE_IMAGES = 11, sized(30, 3)


@torch.inference_mode()
def compare(method: str, beam: int, count: int, target: float) -> None:
    device = default_device()
    model = paper_model(device).eval()
    # Sharp scores, so that rounding cannot change which word wins, and the end token cannot win a beam search at once.
    model.language.generate.weight *= 300
    images = Images(torch.rand(count, FEATURES, device=device), torch.rand(count, COPIED, device=device))
    settings, plain = Decode(method=method, beam_size=beam, max_words=WORDS), Plain(model)
    keys = plain.keys()[plain.copied]

    def one_at_a_time(images_wanted: int) -> list[list[int]]:
        return [plain.search(images.features[at], images.objects[at], beam, WORDS, keys) for at in range(images_wanted)]

    one_at_a_time(1), decode(model, images.select(slice(8)), settings)
    seconds, captions = timed(lambda: decode(model, images, settings))
    plain_seconds, expected = timed(lambda: one_at_a_time(BASELINE_IMAGES))
    assert [model.setup.vocabulary.encode(each.words) for each in captions[:BASELINE_IMAGES]] == expected
    report_rates(f"{method} decoding", "images/s", count / seconds, BASELINE_IMAGES / plain_seconds, target)


def main() -> None:
    compare("greedy", 1, sized(900, 16), 10)
    compare("beam", 3, sized(450, 16), 5)


if __name__ == "__main__":
    main()
