"""Table 1 and the distributions, with nothing in them that may not leave a secure server."""

from itertools import combinations, pairwise
from math import sqrt
from typing import Any

from ehrcommon.cohort_format import FORMAT
from ehrcommon.disclosure import Disclosure
from ehrprep.quality.manifest import Manifest
from ehrprep.quality.queries import Queries

Cell = dict[str, Any]

# Fixed edges: an axis that fitted the data would give away its smallest and largest values.
_DISTRIBUTIONS = {
    "visits": ("Visits in the history", [2, 3, 5, 10, 15, 20, 30, 40]),
    "codes_per_visit": ("Mean codes a visit", [2, 3, 5, 10, 15, 20, 30, 40]),
    "gap_days": ("Mean days between visits", [30, 90, 180, 270, 365, 540, 730]),
    "age": ("Age at the index date", [20, 30, 40, 50, 60, 70, 80, 90]),
}
_WITH_LABS = {"codes_per_visit": ("Mean codes a visit", [10, 20, 40, 60, 80, 100, 150])}
_MEANS = {
    "age": "Age at the index date",
    "index_year": "Year of the index date",
    "visits": "Visits in the history",
    "codes": "Codes in the history",
    "history_years": "Years from first visit to index date",
    "event_days": "Days to event, censoring or horizon",
}
_SHARES = {
    "cases": "Cases",
    "controls": "Controls",
    "deaths": "Died without the outcome",
    "censored": "Censored",
    "women": "Women",
    "sex_unknown": "Sex unknown",
}


def describe(manifest: Manifest, queries: Queries, disclosure: Disclosure) -> dict[str, Any]:
    groups = {row["name"] or "censored": row for row in queries.rows("table_one")}
    labels = ["cases", "controls", *(["censored"] if manifest.is_fixed_horizon else [])]
    left_out = {"index_year"} if manifest.source.dates_shifted else set()
    if not any(group["sex_unknown"] for group in groups.values()):
        left_out.add("sex_unknown")
    if manifest.is_scoring or not manifest.is_fixed_horizon:
        left_out |= {"deaths", "censored", "event_days"}
    if manifest.is_scoring:
        tables = {"all": _table_one(groups, ["test"], [], left_out | set(labels), disclosure)}
    else:
        splits = FORMAT["splits"]
        tables = {
            "label": _table_one(groups, labels, labels[:2], left_out | set(labels), disclosure),
            "split": _table_one(groups, splits, splits, left_out, disclosure),
        }
    series: dict[str, int | None] = {"all": None} if manifest.is_scoring else {"cases": 1, "controls": 0}
    return {
        "table_one": tables,
        "distributions": [
            _distribution(key, manifest, series, queries, disclosure) for key in _DISTRIBUTIONS
        ],
    }


def _table_one(
    groups: dict[str, Any],
    columns: list[str],
    compared: list[str],
    left_out: set[str],
    disclosure: Disclosure,
) -> dict[str, Any]:
    def count(group: str, key: str) -> Any:
        return groups[group][key] if group in groups else 0

    def cell(group: str, key: str) -> Cell:
        if key in _SHARES:
            return counted_share(count(group, key), count(group, "patients"), disclosure)
        known, mean, deviation = count(group, key) or (0, 0, 0)
        if not disclosure.may_name(known):
            return {"mean": None, "sd": None, "hidden": known > 0}
        return {"mean": round(mean, 3), "sd": round(deviation, 3), "hidden": False}

    rows = []
    for key, name in (_SHARES | _MEANS).items():
        if key not in left_out:
            cells = {group: cell(group, key) for group in columns}
            differences = [_difference(cells[one], cells[other]) for one, other in combinations(compared, 2)]
            largest = max((abs(value) for value in differences if value is not None), default=None)
            # More digits of a mean would pin down the exact size of its group.
            shown = {
                group: values | {part: round(values[part], 1) for part in ("mean", "sd") if values.get(part)}
                for group, values in cells.items()
            }
            rows.append({"name": name, "cells": shown, "standardised_difference": largest})
    return {
        "patients": {group: disclosure.count(count(group, "patients")) for group in columns},
        "rows": rows,
    }


def counted_share(part: int, whole: int, disclosure: Disclosure) -> Cell:
    # In a hidden group even a zero is telling: that of one patient would give their sex.
    if disclosure.count(whole) is None:
        return {"count": None, "share": None}
    share = disclosure.share(part, whole)
    return {"count": disclosure.count(part), "share": None if share is None else round(share, 5)}


def _difference(one: Cell, other: Cell) -> float | None:
    """The difference in means, over the root of the mean variance. None where a cell is hidden."""
    key = "share" if "share" in one else "mean"
    if one[key] is None or other[key] is None:
        return None
    variance = sum(
        cell[key] * (1 - cell[key]) if key == "share" else cell["sd"] ** 2 for cell in (one, other)
    )
    if not variance:
        return 0.0 if one[key] == other[key] else None
    return round((one[key] - other[key]) / sqrt(variance / 2), 2)


def _distribution(
    measure: str, manifest: Manifest, series: dict[str, int | None], queries: Queries, disclosure: Disclosure
) -> dict[str, Any]:
    title, edges = (_DISTRIBUTIONS | (_WITH_LABS if manifest.lab_edges else {}))[measure]
    inner = [f"{low}" if high == low + 1 else f"{low}\N{EN DASH}{high - 1}" for low, high in pairwise(edges)]
    bins = ["1" if edges[0] == 2 else f"<{edges[0]}", *inner, f"{edges[-1]}+"]
    rows = queries.rows("distribution", measure=measure, edges=edges)
    patients = {(row["label"], row["bin"]): row["patients"] for row in rows}
    shown = {}
    for name, label in series.items():
        counts = [patients.get((label, position + 1), 0) for position in range(len(bins))]
        shown[name] = [counted_share(count, sum(counts), disclosure) for count in counts]
    return {"title": title, "bins": bins, "series": shown}
