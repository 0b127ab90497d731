"""Aligned text tables for the terminal."""

from collections.abc import Sequence

from rich.cells import cell_len


def columns(lines: Sequence[Sequence[object]], left: int = 1) -> str:
    """Aligned, and never cut to the terminal's width: a number must not lose digits."""
    cells = [[" ".join(str(cell).split()) for cell in line] for line in lines]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(at: int, cell: str) -> str:
        space = " " * (widths[at] - cell_len(cell))
        return cell + space if at < left else space + cell

    return "\n".join("  ".join(padded(at, cell) for at, cell in enumerate(line)).rstrip() for line in cells)
