"""A data set's counts as text."""

from novelcap.data.census import Census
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
    objects = [
        ["object", "train", "val", "test"],
        *([name, *(f"{count:,}" for count in counts.values())] for name, counts in census.per_object.items()),
    ]
    return f"{columns([line[: 3 if census.published else 2] for line in totals])}\n\n{columns(objects)}"
