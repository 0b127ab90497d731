"""A data set's counts as text."""

from collections.abc import Sequence

from novelcap.data.candidates import Candidate
from novelcap.data.census import Census
from novelcap.data.splits import SPLITS
from novelcap.reports.columns import columns


def census_line(census: Census) -> str:
    def count(name: str) -> str:
        ours, published = census.totals[name], census.published.get(name)
        return f"{ours:,} {name}" + (f" (published: {published:,})" if published else "")

    return ", ".join(map(count, census.totals))


def census_tables(census: Census) -> str:
    totals = [
        ["", "here", "published"],
        *(
            [name, f"{count:,}", f"{census.published[name]:,}" if name in census.published else ""]
            for name, count in census.totals.items()
        ),
    ]
    table = columns([line[: 3 if census.published else 2] for line in totals])
    if not census.per_object:
        return table
    objects = [[name, *(f"{count:,}" for count in counts.values())] for name, counts in census.per_object.items()]
    forms = [", ".join(each) for each in census.forms.values()]
    return f"{table}\n\n{_with_last_column([['object', *SPLITS], *objects], ['forms', *forms])}"


def candidates_table(candidates: Sequence[Candidate]) -> str:
    counts = [
        [each.name, *(f"{count:,}" for count in each.images.values()), f"{each.agreement:.0%}"] for each in candidates
    ]
    forms = [", ".join(f"{form} {count:,}" for form, count in each.forms.items()) for each in candidates]
    return _with_last_column([["object", *SPLITS, "agreement"], *counts], ["forms in training captions", *forms])


def _with_last_column(lines: Sequence[Sequence[str]], texts: Sequence[str]) -> str:
    """Text of any length, aligned left, after columns of numbers."""
    return "\n".join(f"{line}  {text}".rstrip() for line, text in zip(columns(lines).split("\n"), texts, strict=True))
