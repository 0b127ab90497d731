"""A row's `Cost` as the columns of a table."""

from novelcap.evaluation.run_result import Cost
from novelcap.reports.tables import Row

TITLES = {
    "cost/trained_parameters": "Trained parameters",
    "cost/total_parameters": "All parameters",
    "cost/training_seconds": "Training",
    "cost/vision_ms": "Vision",
    "cost/captioning_ms": "Captioning",
}
NOTE = (
    "Training is the time of one model, with its detector, its language model and each epoch's validation, "
    "and without feature extraction or a sweep's other trials. Vision, which is the backbone and the detector, "
    "and captioning are times an image, in batches on one worker."
)
_UNKNOWN = "unknown"
# The least amount of each unit, and its name.
_COUNTS = ((1e9, " B"), (1e6, " M"), (1e3, " k"), (1, ""))
_SECONDS = ((3600, " h"), (60, " min"), (1, " s"), (0.001, " ms"))


def value(cost: Cost, column: str) -> float | None:
    return cost.numbers().get(column.removeprefix("cost/"))


def text(cost: Cost, column: str) -> str:
    """Such as `11.2 M`, `3.5 min` or `unknown`."""
    amount = value(cost, column)
    if amount is None:
        return _UNKNOWN
    if not amount:
        return "none"
    units = _COUNTS if column.endswith("parameters") else _SECONDS
    if column.endswith("_ms"):
        amount /= 1000
    size, unit = next(((size, unit) for size, unit in units if amount >= size), units[-1])
    return f"{amount / size:,.0f}{unit}" if amount / size >= 100 else f"{amount / size:.3g}{unit}"


def hardware_text(cost: Cost) -> str:
    training, captioning = cost.training_hardware, cost.captioning_hardware
    if training and training != captioning:
        return f"training on {training}; captioning on {captioning or 'unknown hardware'}"
    return captioning or _UNKNOWN


def hardware_note(names: dict[Row, str]) -> str:
    """What the rows with these names ran on."""
    by_hardware: dict[str, list[str]] = {}
    for row, name in names.items():
        if row.cost.training_hardware or row.cost.captioning_hardware:
            by_hardware.setdefault(hardware_text(row.cost), []).append(name)
    if len(by_hardware) > 1:
        return " ".join(f"{', '.join(rows)}: {hardware}." for hardware, rows in by_hardware.items())
    return f"Hardware: {next(iter(by_hardware), _UNKNOWN)}."
