"""Table 1 and the distributions, with nothing in them that may not leave a secure server."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations, pairwise
from math import sqrt
from typing import Any, NamedTuple

from ehrcommon.cohort_format import FORMAT
from ehrcommon.disclosure import Disclosure
from ehrcommon.manifest import Manifest
from ehrcommon.tasks.wording import spoken
from ehrprep.quality.exact import Exact
from ehrprep.quality.queries import Queries

Cell = dict[str, Any]


class Row(NamedTuple):
    key: str | tuple[str, str | None]
    name: str
    is_share: bool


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


def group_names(manifest: Manifest) -> dict[str, str]:
    """Only a next-visit task has cases and controls."""
    unit = "samples" if manifest.has_several_samples else "patients"
    if not manifest.is_fixed_horizon:
        return {"cases": "cases", "controls": "controls"}
    return {"cases": f"{unit} with the outcome", "controls": f"{unit} without it", "censored": "censored"}


def describe(manifest: Manifest, queries: Queries, disclosure: Disclosure) -> dict[str, Any]:
    groups = {row["name"]: _figures(row["samples"], row["patients"]) for row in queries.rows("table_one")}
    labels = list(group_names(manifest))
    names = _SHARES | (
        {"cases": "With the outcome", "controls": "Without it"} if manifest.is_fixed_horizon else {}
    )
    rows = [Row(key, name, is_share=True) for key, name in names.items()]
    rows += [Row(key, name, is_share=False) for key, name in _MEANS.items()]
    rows += _add_baseline(groups, manifest, queries, disclosure)
    left_out = {"index_year"} if manifest.source.dates_shifted else set()
    if not any(group["sex_unknown"][0] for group in groups.values()):
        left_out.add("sex_unknown")
    if manifest.is_scoring or not manifest.is_fixed_horizon:
        left_out |= {"deaths", "censored", "event_days"}
    rows = [row for row in rows if row.key not in left_out]
    unlabelled = [row for row in rows if row.key not in labels]
    # Beside rounded parts, an overall column would narrow the hidden ones.
    overall = ["all"] * isinstance(disclosure, Exact)
    tables = {"all": _table_one(groups, ["test"], [], unlabelled, disclosure)}
    if not manifest.is_scoring:
        tables = {"label": _table_one(groups, overall + labels, labels[:2], unlabelled, disclosure)}
    if not manifest.is_like_another:
        tables["split"] = _table_one(groups, overall + FORMAT["splits"], FORMAT["splits"], rows, disclosure)
    series: dict[str, int | None] = {"all": None} if manifest.is_scoring else {"cases": 1, "controls": 0}
    return {
        "table_one": tables,
        "distributions": [
            _distribution(key, manifest, series, queries, disclosure) for key in _DISTRIBUTIONS
        ],
    }


def _figures(samples: dict[str, Any], patients: dict[str, Any]) -> dict[Any, list[Any]]:
    """A count is [samples, patients]. A measure is its patients, and then what its samples give."""
    return {
        key: [patients[key], *samples[key]] if key in _MEANS else [samples[key], patients[key]]
        for key in samples.keys() - {"name"}
    }


def _add_baseline(
    groups: dict[str, Any], manifest: Manifest, queries: Queries, disclosure: Disclosure
) -> list[Row]:
    """Adds the user's own rows to `groups`. A category that few patients have is not named."""
    if not manifest.covariates and not manifest.described:
        return []
    numbers = [covariate.name for covariate in manifest.covariates if covariate.kind == "number"]
    holders: Counter[tuple[str, str | None]] = Counter()
    for cell in queries.rows("table_one_baseline", numbers=["", *numbers]):
        key, is_mean = (cell["heading"], cell["level"]), cell["mean"] is not None
        figures = ("patients", "mean", "deviation", "samples") if is_mean else ("samples", "patients")
        groups[cell["name"] or "censored"][key] = [
            *(cell[figure] for figure in figures),
            *(cell["quartiles"] or ()),
        ]
        holders[key] += cell["patients"] * (cell["name"] == "all")
    rows = [Row((name, "true"), spoken(name), is_share=True) for name in manifest.described]
    for name in (covariate.name for covariate in manifest.covariates):
        if name in numbers:
            rows.append(Row((name, "number"), name, is_share=False))
        else:
            levels = sorted(
                level
                for (of, level), count in holders.items()
                if of == name and level and disclosure.may_name(count)
            )
            rows += [Row((name, level), f"{name}: {level}", is_share=True) for level in levels]
        # The exact results count what a number lacks below its median.
        if holders[name, None] and not (name in numbers and isinstance(disclosure, Exact)):
            rows.append(Row((name, None), f"{name}: missing", is_share=True))
    return rows


def _table_one(
    groups: dict[str, Any], columns: list[str], compared: list[str], rows: list[Row], disclosure: Disclosure
) -> dict[str, Any]:
    def figures(group: str, key: object) -> Any:
        return groups.get(group, {}).get(key) or (0, 0, 0)

    def cell(group: str, row: Row) -> Cell:
        if row.is_share:
            return counted_share(figures(group, row.key)[:2], figures(group, "patients")[:2], disclosure)
        known, mean, deviation, *more = figures(group, row.key)
        if not disclosure.may_name(known):
            return {"mean": None, "sd": None, "hidden": known > 0}
        shown = {"mean": round(mean, 3), "sd": round(deviation, 3), "hidden": False}
        if not isinstance(disclosure, Exact):
            return shown
        # A quartile is one patient's value, so only the exact results have it.
        missing = figures(group, "patients")[0] - int(more[0])
        return shown | {"mean": mean, "sd": deviation, "quartiles": more[1:], "missing": missing}

    shown_rows, rounded = [], () if isinstance(disclosure, Exact) else ("mean", "sd")
    for row in rows:
        cells = {group: cell(group, row) for group in columns}
        differences = [_difference(cells[one], cells[other]) for one, other in combinations(compared, 2)]
        largest = max((abs(value) for value in differences if value is not None), default=None)
        # More digits of a mean would pin down the exact size of its group.
        shown = {
            group: values | {part: round(values[part], 1) for part in rounded if values.get(part)}
            for group, values in cells.items()
        }
        shown_rows.append({"name": row.name, "cells": shown, "standardised_difference": largest})
    sizes = {group: figures(group, "patients")[:2] for group in columns}
    return {
        "patients": {group: disclosure.count(patients) for group, (_, patients) in sizes.items()},
        "samples": {group: disclosure.samples(*size) for group, size in sizes.items()},
        "rows": shown_rows,
    }


def counted_share(part: int | Sequence[int], whole: int | Sequence[int], disclosure: Disclosure) -> Cell:
    """Each count may come with the number of patients that it rests on."""
    shown_part, shown_whole = (
        disclosure.count(count) if isinstance(count, int) else disclosure.samples(*count)
        for count in (part, whole)
    )
    # In a hidden group even a zero is telling: that of one patient would give their sex.
    if shown_whole is None:
        return {"count": None, "share": None}
    has_share = shown_part is not None and shown_whole
    return {"count": shown_part, "share": round((shown_part or 0) / shown_whole, 5) if has_share else None}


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
    bins = ["1" if edges[0] == 2 and manifest.task.min_visits else f"<{edges[0]}", *inner, f"{edges[-1]}+"]
    rows = queries.rows("distribution", measure=measure, edges=edges)
    counted = {(row["label"], row["bin"]): (row["samples"], row["patients"]) for row in rows}
    shown = {}
    for name, label in series.items():
        counts = [counted.get((label, position + 1), (0, 0)) for position in range(len(bins))]
        whole = counted.get((label, None), (0, 0))
        shown[name] = [counted_share(count, whole, disclosure) for count in counts]
    return {"title": title, "bins": bins, "series": shown}
