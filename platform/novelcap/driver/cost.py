"""What a run cost, from the manifests of its stages. So a cached stage counts with the time that it once took."""

from collections.abc import Iterable, Iterator, Sequence

from novelcap.cache.manifest import Manifest
from novelcap.cache.stage import Stage, upstream
from novelcap.evaluation.run_result import Cost, joined_hardware
from novelcap.stages.image_arrays import ImageArrays
from novelcap.stages.predictions import PredictionsStage


def cost_of(captions: Sequence[PredictionsStage]) -> Cost:
    """Of one model, whose finished captions of each split these are."""
    if not captions:
        return Cost()
    networks, vision = {}, dict[tuple[str, ...], Manifest]()
    for stage, parameters in _behind(captions[0]):
        if parameters:
            networks[stage.key] = parameters
        elif isinstance(stage, ImageArrays):
            # Two folders' features are one step of a photo's way, and the first folder's time stands for it.
            vision.setdefault((stage.name, *(need.key for need in stage.needs)), _manifest(stage))
    behind = upstream(captions)
    trainings = [_manifest(stage) for stage in behind if stage.trains]
    decodings = [_manifest(stage) for stage in captions]
    captioning = _work_seconds(decodings)
    own = [_manifest(stage) for stage in behind if stage.name in ("captioner", "captions")]
    return Cost(
        trained_parameters=sum(trained for trained, _ in networks.values()) if networks else None,
        total_parameters=sum(total for _, total in networks.values()) if networks else None,
        training_seconds=_work_seconds(trainings) if networks else None,
        vision_ms=_vision_ms(vision.values()) if networks else None,
        captioning_ms=None if captioning is None else 1000 * captioning / sum(len(stage.rows) for stage in captions),
        training_hardware=joined_hardware(manifest.hardware for manifest in trainings),
        captioning_hardware=joined_hardware(manifest.hardware for manifest in [*decodings, *vision.values()]),
        seconds=sum(manifest.work_seconds or manifest.seconds for manifest in own),
    )


def _behind(stage: Stage) -> Iterator[tuple[Stage, list[int] | None]]:
    """The stages on a photo's way to this one, with their networks' parameters. Not what those were trained from."""
    for need in stage.needs:
        # An earlier release's manifest has no counts.
        parameters = _manifest(need).parameters or need.count_parameters()
        yield need, parameters
        if not parameters:
            yield from _behind(need)


def _vision_ms(manifests: Iterable[Manifest]) -> float | None:
    total = 0.0
    for manifest in manifests:
        if manifest.work_seconds is None or not manifest.work_images:
            return None
        total += 1000 * manifest.work_seconds / manifest.work_images
    return total


def _work_seconds(manifests: Sequence[Manifest]) -> float | None:
    """None unless all of them know theirs."""
    known = [manifest.work_seconds for manifest in manifests if manifest.work_seconds is not None]
    return sum(known) if len(known) == len(manifests) else None


def _manifest(stage: Stage) -> Manifest:
    manifest = stage.manifest()
    assert manifest, "a scored run's stages are done"
    return manifest
