"""The one way to declare and find a part: a captioner, a detector, a family of backbones, a benchmark or a metric.

A built-in part is a class with a `name`, in any file of its kind's package. Nothing else lists it. A user's part is a
class of the same base, which a job names as `module:Class`. A `Choice` joins the class to the settings that a job gave
it. The part is handed those settings and no others, and the cache key holds them, so no result can be stale.
"""

import importlib
import pkgutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Generic, Literal, TypeVar, get_args

from novelcap.config.dotted import flatten
from novelcap.config.schema.base import Settings
from novelcap.config.validation import validate
from novelcap.errors import UserError, nearest
from novelcap.storage.digests import content_digest

Track = Literal["paper", "closed", "open"]  # from the narrowest
TRACKS: tuple[Track, ...] = get_args(Track)
SOURCE = "source"  # the folder, beside a user's part's weights, that holds its modules


def widest(tracks: Iterable[Track]) -> Track:
    """The track of something that is made of parts in these tracks. A word that is no track counts as `open`."""
    known: list[Track] = [track if track in TRACKS else "open" for track in tracks]
    return max(known, key=TRACKS.index)


def is_built_in(part: type) -> bool:
    return part.__module__.partition(".")[0] == "novelcap"


class Part:
    """What every kind of part declares.

    Attributes:
        name: What a job calls a built-in part.
        version: Raise it when the same inputs and settings give another output.
        settings_class: A pydantic model of all that the part may be told. The default takes nothing.
        track: The narrowest track that its methods and its weights fit: the `paper`'s methods, any method on the
            protocol's data (`closed`), or weights that may have seen image-text pairs (`open`).
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    settings_class: ClassVar[type[Settings]] = Settings
    track: ClassVar[Track] = "open"

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        # What a built-in part has seen says nothing of what a user's subclass adds.
        declares_track = next(base for base in cls.__mro__ if "track" in vars(base))
        if is_built_in(declares_track) and not is_built_in(cls):
            cls.track = "open"

    @classmethod
    def track_with(cls, settings: Any) -> Track:
        """Override it if some settings put the part in a wider track than `track`. It cannot narrow that."""
        return cls.track


PartType = TypeVar("PartType", bound=Part)


@dataclass(frozen=True)
class Choice(Generic[PartType]):
    """A part as a job chose it.

    Args:
        name: As the job wrote it: a built-in name, or `module:Class`.
        part: The class.
        settings: An instance of its `settings_class`. Hand the part this, and never the job.
    """

    name: str
    part: type[PartType]
    settings: Any

    @property
    def track(self) -> Track:
        return widest([self.part.track, self.part.track_with(self.settings)])

    @property
    def modules(self) -> list[str]:
        """For a stage's `code`. The module that the job names may only import the class from another."""
        named_module, colon, _ = self.name.partition(":")
        return [self.part.__module__, named_module] if colon else [self.part.__module__]

    def identity(self, digests: Path | None) -> dict[str, Any]:
        """For a stage's `inputs`: the name, the version, the settings, and the content of any file that they name.

        Args:
            digests: The cache's folder of remembered digests.
        """
        return {
            "part": self.name,
            "version": self.part.version,
            "settings": self.settings.model_dump(mode="json", exclude_defaults=True),
            "files": files_named_by(self.settings.model_dump(mode="json"), digests),
        }


def keys_of(settings_class: type[Settings]) -> list[str]:
    """The names by which a job sets its fields."""
    return [field.alias or name for name, field in settings_class.model_fields.items()]


def checked_options(name: str, settings_class: type[Settings], options: Mapping[str, Any], where: str) -> Settings:
    """The settings of the part that is called `name`. The other arguments are as for `Registry.choose`."""

    def unknown(key: str) -> str:
        return f"{name} has no option '{key}'. {nearest(key, keys_of(settings_class))}"

    return validate(settings_class, dict(options), {}, where, unknown)


def files_named_by(settings: Mapping[str, Any], digests: Path | None) -> dict[str, str]:
    """The digest of each file, or Hugging Face model's folder, that one of the settings names."""
    files = {}
    for key, value in flatten(settings).items():
        path = _path_named_by(value)
        if path:
            files[key] = content_digest(path, deep=False, memory=digests)
    return files


def _path_named_by(value: Any) -> Path | None:
    if isinstance(value, str) and value:
        with suppress(OSError, RuntimeError):  # a prompt may be too long for a path, or start with ~
            path = Path(value).expanduser()
            if path.is_file() or (path / "config.json").is_file():
                return path
    return None


class Registry(Generic[PartType]):
    """The parts of one kind.

    Args:
        base: The class that each of them extends.
        package: The package whose files hold the built-in ones, or several.
        noun: What an error message calls one.
        users_base: The class that a user's part must extend, if that is narrower than `base`.

    Example:
        >>> DETECTORS = Registry(Detector, "novelcap.vision.detectors", "detector")
        >>> choice = DETECTORS.choose("my_detectors:Owl", {"threshold": 0.3}, "detector.options")
        >>> choice.part(choice.settings), choice.track
    """

    def __init__(
        self, base: type[PartType], package: str | Sequence[str], noun: str, users_base: type[PartType] | None = None
    ) -> None:
        self.base, self.noun = base, noun
        self.packages = [package] if isinstance(package, str) else package
        self.users_base = users_base or base

    @cached_property
    def built_in(self) -> dict[str, type[PartType]]:
        """The built-in parts by name."""
        parts = {}
        for module in self._modules():
            for member in vars(module).values():
                if _extends(member, self.base) and "name" in vars(member):
                    parts[member.name] = member
        return parts

    def find(self, name: str) -> type[PartType]:
        """The built-in part of that name, or the user's class that `module:Class` names."""
        module_name, colon, class_name = name.partition(":")
        if colon and module_name and not module_name.startswith("."):
            return self._users_part(module_name, class_name)
        if name not in self.built_in:
            raise UserError(
                f"There is no {self.noun} '{name}'. {nearest(name, self.built_in)} Your own is named as module:Class."
            )
        return self.built_in[name]

    def choose(self, name: str, options: Mapping[str, Any], where: str) -> Choice[PartType]:
        """The part of that name, with its settings checked.

        Args:
            name: As for `find`.
            options: The values for its `settings_class`. One that is unknown, or does not fit, is refused.
            where: The job's key for them, which an error message names.
        """
        part = self.find(name)
        return Choice(name, part, checked_options(name, part.settings_class, options, where))

    def _modules(self) -> Iterator[ModuleType]:
        for package in self.packages:
            for file in pkgutil.iter_modules(importlib.import_module(package).__path__):
                yield importlib.import_module(f"{package}.{file.name}")

    def _users_part(self, module_name: str, class_name: str) -> type[PartType]:
        try:
            module = importlib.import_module(module_name)
        except ImportError as error:
            raise UserError(
                f"Cannot import the {self.noun} {module_name}:{class_name}: {error}. "
                "Install its package, or add its folder to PYTHONPATH."
            ) from error
        part = getattr(module, class_name, None)
        if not _extends(part, self.users_base):
            base_name = self.users_base.__name__
            raise UserError(f"{module_name} has no subclass of novelcap.{base_name} named '{class_name}'.")
        return part  # type: ignore[return-value]


def _extends(member: object, base: type) -> bool:
    return isinstance(member, type) and issubclass(member, base)
