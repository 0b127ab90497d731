"""A data set's counts as text."""

from collections.abc import Sequence

from novelcap.data.candidates import Candidate
from novelcap.data.census import Census
from novelcap.data.splits import SPLITS
from novelcap.reports.columns import columns


def census_line(census: Census) -> str:
    published = {name: f" (published: {count:,})" for name, count in census.published.items()}
    return ", ".join(f"{count:,} {name}{published.get(name, '')}" for name, count in census.totals.items())


def census_tables(census: Census) -> str:
    totals = [["", "here", "published" if census.published else ""]]
    for name, count in census.totals.items():
        totals.append([name, f"{count:,}", f"{census.published[name]:,}" if name in census.published else ""])
    objects = [["object", *SPLITS, "forms"]]
    for name, counts in census.per_object.items():
        objects.append([name, *(f"{count:,}" for count in counts.values()), ", ".join(census.forms[name])])
    return columns(totals) + (f"\n\n{columns(objects, last_left=True)}" if census.per_object else "")


def candidates_table(candidates: Sequence[Candidate]) -> str:
    lines = [["object", *SPLITS, "agreement", "forms in training captions"]]
    for candidate in candidates:
        counts = [f"{count:,}" for count in candidate.images.values()]
        forms = ", ".join(f"{form} {count:,}" for form, count in candidate.forms.items())
        lines.append([candidate.name, *counts, f"{candidate.agreement:.0%}", forms])
    return columns(lines, last_left=True)
