"""Stages: a Hugging Face image-to-text model's weights, and its captions for one split."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from PIL import Image
from pydantic import Field, PositiveInt

from novelcap.cache.entries import Cache
from novelcap.cache.hub_commits import source_of
from novelcap.cache.keys import non_defaults
from novelcap.cache.stage import Source, Stage
from novelcap.config.schema import Settings
from novelcap.data.readers.common import clean
from novelcap.devices import default_device
from novelcap.errors import UserError
from novelcap.stages.predictions import Captioning, PhotoCaptionsStage, PredictionsStage, UntrainedCaptioner
from novelcap.storage import hub
from novelcap.vision.images import BadImage, load_rgb

# Asked to "describe" or "caption", SmolVLM often starts with "In this image" or "In the first image".
ONE_SENTENCE = "What does this photo show? Answer in one sentence."


class PretrainedSettings(Settings):
    name: str
    """An image-to-text model's name on the Hugging Face Hub, or its folder."""
    revision: str | None = None
    """The Hub's commit, tag or branch. Name a commit to get the same weights next year."""
    prompt: str | None = None
    """The request to a chat model, by default for one sentence; for any other model, the caption's start."""
    max_tokens: PositiveInt = 40
    """Generation stops after so many tokens."""
    beam_size: PositiveInt = 1
    """1 is greedy decoding. Nothing is sampled."""
    batch_size: PositiveInt = 8
    """Images captioned at once."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """`auto` is the weights' own on a GPU, bfloat16 on a CPU that is built for it, and otherwise float32."""
    processor: dict[str, Any] = Field(default_factory=dict)
    """Arguments for the model's processor, such as `{do_image_splitting: false}`."""


class Pretrained(UntrainedCaptioner):
    """A Hugging Face image-to-text model, as it was published."""

    name = "pretrained"
    settings_class = PretrainedSettings

    @classmethod
    def details(cls, settings: PretrainedSettings) -> list[str]:
        return [settings.name]

    @classmethod
    def stage(cls, settings: PretrainedSettings, split: str, job: Captioning) -> PredictionsStage:
        return PretrainedCaptionsStage(settings, split, job)


class PretrainedWeightsStage(Stage):
    """Runs on the driver, so that only the driver needs the internet or the model's folder."""

    name = "backbone"

    def __init__(self, cache: Cache, settings: PretrainedSettings, data_root: Path) -> None:
        self.model_name = settings.name
        self.source = source_of(cache, settings.name, data_root, settings.revision)
        self.weights_identity = hub.identity(self.source, cache.digests)
        super().__init__(cache, [], {"pretrained": self.weights_identity}, settings.name)

    def sources(self) -> list[Source]:
        return [Source(f"the model {self.model_name}", self.weights_identity)]

    def network(self) -> torch.nn.Module:
        model: torch.nn.Module = hub.load("AutoModelForImageTextToText", str(self.folder))
        return model.requires_grad_(False)

    def check(self) -> None:
        hub.require_transformers("A pretrained row")

    def finish(self) -> dict[str, Any]:
        self.check()
        processor = hub.load("AutoProcessor", self.source)
        if not (hasattr(processor, "image_processor") and hasattr(processor, "tokenizer")):
            raise UserError(
                f"'{self.source}' has no processor for both images and text, so novelcap cannot caption with it. "
                "Caption the split's images yourself, and give the file as the row's `predictions`."
            )
        processor.save_pretrained(self.folder)
        hub.load("AutoModelForImageTextToText", self.source).save_pretrained(self.folder)
        hub.refuse_changed(self.source, self.weights_identity, self.cache.digests)
        return {}


class PretrainedCaptionsStage(PhotoCaptionsStage):
    shard_size = 32  # a minute or two on a CPU, so that little is lost to an interruption

    def __init__(self, settings: PretrainedSettings, split: str, job: Captioning) -> None:
        self.settings, self.timed_on_cpu = settings, settings.batch_size
        self.weights = PretrainedWeightsStage(job.cache, settings, job.data_root)
        inputs = {"settings": non_defaults(settings, exclude={"name", "revision", "batch_size"})}
        super().__init__(job, split, settings.name, inputs, [self.weights])

    def shard_worker(self) -> Callable[[int], dict[str, Any]]:
        captioner = HubCaptioner(self.weights.folder, self.settings, default_device())

        def work(index: int) -> dict[str, Any]:
            rows = self.rows[self.shard_rows(index)].tolist()
            captions: list[tuple[int, str]] = []
            bad = []
            for start in range(0, len(rows), self.settings.batch_size):
                images = {}
                for row in rows[start : start + self.settings.batch_size]:
                    try:
                        images[row] = load_rgb(self.dataset.path(row))
                    except BadImage as error:
                        bad.append(f"{self.dataset.photos[row].file} ({error})")
                if images:
                    captions += zip(images, captioner(list(images.values())), strict=True)
            return {"captions": captions, "bad": bad}

        return work

    def finish(self) -> dict[str, Any]:
        shards = list(self.shard_metadata())
        bad = [cause for shard in shards for cause in shard["bad"]]
        captions = dict(sorted(pair for shard in shards for pair in shard["captions"]))
        warnings = self.skip(bad)
        return self.write(list(captions), list(captions.values())) | {"warnings": warnings}


def _fastest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "auto"  # as the weights are stored
    # bfloat16 halves the time on a CPU that has instructions for it, and is far slower on any other.
    return "bfloat16" if torch.cpu.get_capabilities().get("avx512_bf16") else "float32"


class HubCaptioner:
    """A chat model, such as SmolVLM, is asked for a caption. Any other, such as BLIP, simply writes one."""

    def __init__(self, folder: Path, settings: PretrainedSettings, device: torch.device) -> None:
        self.settings, self.device = settings, device
        dtype = _fastest_precision(device) if settings.precision == "auto" else settings.precision
        self.model = hub.load("AutoModelForImageTextToText", str(folder), dtype=dtype).to(device).eval()
        self.processor = hub.load("AutoProcessor", str(folder), **settings.processor)
        self.processor.tokenizer.padding_side = "left"

    @torch.inference_mode()
    def __call__(self, images: Sequence[Image.Image]) -> list[str]:
        inputs = self._inputs(images).to(self.device, self.model.dtype)
        tokens = self.model.generate(
            **inputs, max_new_tokens=self.settings.max_tokens, num_beams=self.settings.beam_size, do_sample=False
        )
        if self.processor.chat_template and not self.model.config.is_encoder_decoder:
            tokens = tokens[:, inputs["input_ids"].shape[1] :]
        return [clean(text, "a caption") for text in self.processor.batch_decode(tokens, skip_special_tokens=True)]

    def _inputs(self, images: Sequence[Image.Image]) -> Any:
        if not self.processor.chat_template:
            starts = [self.settings.prompt] * len(images) if self.settings.prompt else None
            return self.processor(images=list(images), text=starts, return_tensors="pt")
        request = {"type": "text", "text": self.settings.prompt or ONE_SENTENCE}
        chats = [[{"role": "user", "content": [{"type": "image", "image": image}, request]}] for image in images]
        return self.processor.apply_chat_template(
            chats,
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs={"padding": True},
        )
