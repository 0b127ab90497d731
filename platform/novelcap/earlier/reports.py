"""The results.json, details.json and reproduce.json of a report folder."""

from typing import Any


def upgrade_results(content: dict[str, Any]) -> dict[str, Any]:
    """A results.json with the keys that were added since it was written."""
    rows = content["rows"]
    # The first release had no tracks, and its reports keep the intervals that they were published with.
    defaults = {"custom_metrics": {}, "intervals_cover_seeds": all("track" in row for row in rows)}
    sweeps = []
    for sweep in content["sweeps"]:
        trials = {row["trial"] for row in rows if row["row"] == sweep["row"]} - {None}
        sweeps.append({"drawn": {sweep["sampler"]: len(trials)}, "picked_by": ["selection"], "to_repeat": {}} | sweep)
    rows = [{"track": None, "warnings": [], "folds": [], "cost": {}} | row for row in rows]
    return defaults | content | {"sweeps": sweeps, "rows": rows}


def upgrade_details(content: dict[str, Any]) -> dict[str, Any]:
    """A details.json. The released galleries have no scores of single images, and no counts of where rows disagree."""
    content = {"timeline": []} | content
    if not content["gallery"]:
        return content
    gallery = {"detector": None, "metrics": [], "wins": {}} | content["gallery"]
    gallery["photos"] = [{"object_scores": []} | photo for photo in gallery["photos"]]
    return content | {"gallery": gallery}


def upgrade_recipe(content: dict[str, Any]) -> dict[str, Any]:
    """A reproduce.json. Format 1 has neither the data's contents nor the hub's commits."""
    return {"contents": {}, "commits": {}} | content
