"""The command's options, which reach each benchmark's process through the environment."""

import os
from typing import TypeVar

T = TypeVar("T")
TINY = "NOVELCAP_BENCH_TINY"


def is_tiny() -> bool:
    return TINY in os.environ


def sized(real: T, tiny: T) -> T:
    return tiny if is_tiny() else real
