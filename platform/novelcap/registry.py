"""The one way to find a part: a captioner, a detector, a family of backbones, a benchmark or a metric.

A built-in part is a class with a `name`, in any file of its kind's package. Nothing else lists it. A user's part is a
class of the same base, which a job names as `module:Class`.
"""

import importlib
import pkgutil
from functools import cached_property
from typing import ClassVar, Generic, Literal, TypeVar

from novelcap.errors import UserError, nearest

Track = Literal["paper", "closed", "open"]


class Part:
    """What every kind of part declares."""

    name: ClassVar[str]
    version: ClassVar[int] = 1  # raise it when the same inputs give another output


PartType = TypeVar("PartType", bound=Part)


class Registry(Generic[PartType]):
    """The parts of one kind.

    Args:
        base: The class that each of them extends.
        package: The package whose files hold the built-in ones.
        noun: What an error message calls one.

    Example:
        >>> METRICS = Registry(Metric, "novelcap.evaluation.metrics", "metric")
        >>> METRICS.find("cider"), METRICS.find("my_metrics:Questions")
    """

    def __init__(self, base: type[PartType], package: str, noun: str) -> None:
        self.base, self.package, self.noun = base, package, noun

    @cached_property
    def built_in(self) -> dict[str, type[PartType]]:
        """The built-in parts by name."""
        parts = {}
        for file in pkgutil.iter_modules(importlib.import_module(self.package).__path__):
            module = importlib.import_module(f"{self.package}.{file.name}")
            for member in vars(module).values():
                if self._is_part(member) and "name" in vars(member):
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

    def _users_part(self, module_name: str, class_name: str) -> type[PartType]:
        try:
            module = importlib.import_module(module_name)
        except ImportError as error:
            raise UserError(
                f"Cannot import the {self.noun} {module_name}:{class_name}: {error}. "
                "Install its package, or add its folder to PYTHONPATH."
            ) from error
        part = getattr(module, class_name, None)
        if not self._is_part(part):
            raise UserError(f"{module_name} has no subclass of novelcap.{self.base.__name__} named '{class_name}'.")
        return part  # type: ignore[return-value]

    def _is_part(self, member: object) -> bool:
        return isinstance(member, type) and issubclass(member, self.base)
