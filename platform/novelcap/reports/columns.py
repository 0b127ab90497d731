"""Aligned text tables for the terminal."""

from collections.abc import Sequence

from rich.cells import cell_len


def columns(lines: Sequence[Sequence[object]], left: int = 1, last_left: bool = False) -> str:
    """Aligned right, but for the first `left` columns. Nothing is cut to the terminal's width, lest digits be lost."""
    cells = [[" ".join(str(cell).split()) for cell in line] for line in lines]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(at: int, cell: str) -> str:
        space = " " * (widths[at] - cell_len(cell))
        return cell + space if at < left or (last_left and at == len(widths) - 1) else space + cell

    return "\n".join("  ".join(padded(at, cell) for at, cell in enumerate(line)).rstrip() for line in cells)
