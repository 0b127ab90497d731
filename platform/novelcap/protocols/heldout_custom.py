"""A user's own list of objects, held out of any captioned images."""

from novelcap.data.protocols import BenchmarkRules


class HeldOutCustom(BenchmarkRules):
    name = "heldout-custom"
