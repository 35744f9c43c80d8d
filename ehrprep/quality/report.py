"""Writes `exact/`, `report.html` and `report.json`. That page is drawn from the JSON alone."""

import json
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from ehrcommon.disclosure import Disclosure
from ehrcommon.errors import UserError
from ehrcommon.folders import replacing_file
from ehrcommon.manifest import Manifest
from ehrcommon.tasks import wording
from ehrprep.cohort.definitions import Definitions
from ehrprep.quality.audit import audit
from ehrprep.quality.exact import Exact, write_exact
from ehrprep.quality.incidence import incidence_figure
from ehrprep.quality.population import describe, group_names
from ehrprep.quality.provenance import trace
from ehrprep.quality.queries import Queries, UnreadableError, querying
from ehrprep.quality.validation import Validation
from ehrprep.quality.verdict import published_check, verdict

_PUBLIC_SOURCE = {
    "kind",
    "visit_unit",
    "dates_shifted",
    "simulated",
    "icd_mapping",
    "follow_up",
    "has_deaths",
}
_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=select_autoescape(["html"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Report:
    content: dict[str, Any]

    @property
    def attention(self) -> list[str]:
        return self.content["verdict"]["attention"]


def write_report(
    cohort: Path,
    validation: Validation,
    hide_up_to: int = 10,
    connection: duckdb.DuckDBPyConnection | Queries | None = None,
) -> Report:
    if hide_up_to < 0:
        raise UserError("The largest hidden count cannot be negative.")
    manifest, public = Manifest.read(cohort), Disclosure(hide_up_to)
    try:
        with querying(cohort, connection) as queries:
            queries.scan("labelled")
            queries.keep("described_patients")
            content, exact = (
                _content(manifest, queries, validation, each, hide_up_to) for each in (public, Exact())
            )
            is_followed = manifest.task.horizon and manifest.task.outcome and not manifest.is_scoring
            days = queries.rows("incidence") if is_followed else []
    except UnreadableError:
        raise UserError(f"{cohort} is too damaged to describe. Run ehrprep validate to see why.") from None
    incidence = incidence_figure(days, manifest.task.horizon) if days and manifest.task.horizon else None
    write_exact(cohort, _page(exact, Exact(), incidence), days)
    with replacing_file(cohort / "report.html") as html, replacing_file(cohort / "report.json") as figures:
        html.write_text(_page(content, public, None), encoding="utf-8")
        figures.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    return Report(content)


def _page(content: dict[str, Any], disclosure: Disclosure, incidence: dict[str, Any] | None) -> str:
    return _TEMPLATES.get_template("report.html").render(
        content,
        incidence=incidence,
        is_exact=isinstance(disclosure, Exact),
        hide_up_to=disclosure.hide_up_to,
        stylesheet=files("ehrcommon").joinpath("report.css").read_text(encoding="utf-8"),
    )


def _content(
    manifest: Manifest, queries: Queries, validation: Validation, disclosure: Disclosure, fewest: int
) -> dict[str, Any]:
    figures = trace(manifest, queries, disclosure) | describe(manifest, queries, disclosure)
    figures["audit"] = audit(manifest, queries, disclosure, fewest)
    checks = [published_check(result, disclosure) for result in validation.results]
    return {
        "task": manifest.task.model_dump(include={"name", "description", "design"}),
        "purpose": manifest.purpose,
        "source": manifest.source.model_dump(include=_PUBLIC_SOURCE),
        "uses_hindsight": manifest.uses_hindsight,
        "has_several_samples": manifest.has_several_samples,
        "groups": group_names(manifest),
        "disclosure": _disclosure_note(disclosure),
        "verdict": verdict(manifest, validation, checks, figures["audit"]),
        **figures,
        "checks": checks,
        "methods": _prose("methods", manifest, figures, disclosure),
        "claims": {
            kind: _prose(kind, manifest, figures, disclosure) for kind in ("can_claim", "cannot_claim")
        },
    }


def _disclosure_note(disclosure: Disclosure) -> str:
    if isinstance(disclosure, Exact):
        return (
            "These counts are exact, so this page stays on the server. The report one folder up may leave it."
        )
    hide_up_to = disclosure.hide_up_to
    rounding = "rounded to ten, and percentages come from the rounded counts, so totals may not add up."
    if not hide_up_to:
        return f"No count is hidden, and rare codes are named. Counts are {rounding}"
    return (
        f"Counts from 1 to {hide_up_to} are hidden, and a code or drug is named only above {hide_up_to} "
        f"patients. Other counts are {rounding}"
    )


def _prose(template: str, manifest: Manifest, figures: dict[str, Any], disclosure: Disclosure) -> list[str]:
    """The paragraphs of a text template, in which a line of `---` parts them."""
    text = _TEMPLATES.get_template(f"{template}.jinja").render(
        figures,
        task=manifest.task,
        source=manifest.source,
        last_visits=manifest.last_visits,
        is_scoring=manifest.is_scoring,
        uses_hindsight=manifest.uses_hindsight,
        has_several_samples=manifest.has_several_samples,
        excludes_uncounted_diagnoses=Definitions(manifest.task).excludes_uncounted_diagnoses,
        has_bins=bool(manifest.lab_edges),
        is_like_another=manifest.is_like_another,
        is_exact=isinstance(disclosure, Exact),
        words=wording,
        hide_up_to=disclosure.hide_up_to,
    )
    return [" ".join(paragraph.split()) for paragraph in text.split("\n---\n") if paragraph.strip()]
