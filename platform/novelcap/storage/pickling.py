"""A base for the objects that Ray sends to its workers while the driver's other threads go on using them."""

from typing import Any


class Sendable:
    def __getstate__(self) -> dict[str, Any]:
        # Pickling a large data set takes seconds, and fails if a cached property is filled in meanwhile.
        return vars(self).copy()
