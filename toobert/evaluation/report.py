"""Writes a run's results: `exact/` for use on the server, and beside it what may leave."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from rich.table import Table
from rich.text import Text

from ehrcommon.disclosure import Disclosure
from toobert.evaluation import exact, figures, wording
from toobert.evaluation.evidence import Evidence, Json
from toobert.evaluation.pages import render
from toobert.evaluation.population import describe, side_by_side
from toobert.evaluation.provenance import Provenance, write_seen
from toobert.evaluation.public import publish
from toobert.evaluation.samples import Judged
from toobert.evaluation.summary import NOTHING_HIDDEN, judged_test_split, summarise
from toobert.labels.study import Study
from toobert.runs import RECORD, Record, read_record

EXACT, CARD = "exact", "model_card.md"
# A model is made to be handed over, so what travels with it hides at least this much.
USUAL = Disclosure()


def write_evaluation(
    folder: Path,
    study: Study,
    predictions: pa.Table,
    learning_curves: Sequence[Mapping[str, Any]] = (),
    hide_up_to: int = 10,
    blend: Json | None = None,
    judged: Judged | None = None,
) -> Json:
    """After training. Gives the content of exact/metrics.json.

    By default the test split is judged. The reports are about the first model in `predictions`.
    If `folder` holds a model already, it also gets what that model must know of its cohort.
    """
    judged = judged or judged_test_split(study, predictions)
    pq.write_table(predictions, folder / "predictions.parquet")
    if not (folder / RECORD).is_file():
        return write_results(folder, judged, summarise(judged, learning_curves, blend), hide_up_to)
    metrics = summarise(replace(judged, is_blend=blend is not None), learning_curves, blend)
    is_training = ~study.is_test | study.is_learned_from
    provenance = Provenance.of(judged.samples, is_training, study.background, at_least_usual(hide_up_to))
    provenance.calibration = calibration_of(metrics)
    provenance.write(folder)
    write_seen(
        folder, judged.samples, is_training, study.cohort, with_test=judged.basis == "cross_validation"
    )
    return write_results(folder, judged, metrics, hide_up_to, read_record(folder), provenance)


def at_least_usual(hide_up_to: int) -> Disclosure:
    return Disclosure(max(hide_up_to, USUAL.hide_up_to))


def calibration_of(metrics: Json) -> Evidence:
    risk = next(iter(metrics["models"].values())).get("risk")
    return risk["calibration"] if risk else "unproven"


def write_results(
    folder: Path,
    judged: Judged,
    metrics: Json,
    hide_up_to: int,
    record: Record | None = None,
    provenance: Provenance | None = None,
) -> Json:
    """`record` and `provenance` are those of the first model, where it is one of ours."""
    disclosure = Disclosure(hide_up_to)
    public = publish(judged, metrics, disclosure)
    is_compared = provenance is not None and judged.is_learned_from is None
    for results, rule in ((metrics, NOTHING_HIDDEN), (public, disclosure)):
        results["populations"] = []
        if provenance and is_compared:
            results["populations"] = side_by_side(
                provenance.population, describe(judged.samples, judged.is_judged, rule)
            )

    (inside := folder / EXACT).mkdir(exist_ok=True)
    exact.write_tables(inside, metrics)
    texts = {}
    if record:
        about = {
            "metrics": metrics,
            "record": record,
            "provenance": provenance,
            "manifest": judged.samples.manifest,
        }
        texts = {name: render(f"{name}.md", **about) for name in ("methods", "tripod_ai")}
        _write(inside, {f"{name}.md": text for name, text in texts.items()})
    if record and provenance:
        for_card = public if hide_up_to >= USUAL.hide_up_to else publish(judged, metrics, USUAL)
        _write(folder, {CARD: model_card(record, provenance, for_card)})
    with figures.style():
        images = exact.write_figures(inside, judged, metrics)
        learning = [(title, figures.svg(figure)) for title, figure in figures.learning_figures(metrics)]
        _write_report(inside, metrics, images, is_exact=True, learning=learning, methods=texts.get("methods"))
        _write_report(folder, public, _public_images(public), is_exact=False, learning=[], methods=None)
    return metrics


def model_card(record: Record, provenance: Provenance, public: Json | None) -> str:
    return render(CARD, record=record, provenance=provenance, manifest=provenance.manifest, metrics=public)


def _write(folder: Path, texts: dict[str, str]) -> None:
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")


def _write_report(folder: Path, metrics: Json, images: dict[str, bytes], **parts: object) -> None:
    page = render("report.html", **metrics, metrics=metrics, images=images, **parts)
    _write(folder, {"metrics.json": json.dumps(metrics, indent=1, allow_nan=False), "report.html": page})


def _public_images(public: Json) -> dict[str, bytes]:
    """Drawn from `metrics.json` alone, so that they disclose no more."""
    models, lines, images = public["models"], figures.drawn_models(public), {}
    for title, draw, found in (
        ("roc", figures.roc, {name: models[name]["curve"] for name in lines}),
        (
            "calibration",
            figures.calibration,
            {name: (models[name].get("risk") or {}).get("calibration_curve") for name in lines},
        ),
    ):
        if next(iter(found.values())):
            images[title] = figures.svg(
                draw({name: curve for name, curve in found.items() if curve}, lines, public)
            )
    return images


def summary_table(metrics: Json) -> Table:
    notes = [wording.verdict(metrics), wording.calibration(metrics), *wording.caveats(metrics)]
    has_folds = any(model["auc_sd"] is not None for model in metrics["models"].values())
    table = Table(
        "Model",
        *["AUC of folds"] * has_folds,
        "AUC (95%)",
        title=f"Evaluated on {wording.JUDGED_ON[metrics['basis']]}",
        title_justify="left",
        caption=Text(" ".join(filter(None, notes))),
        caption_justify="left",
        min_width=64,
    )
    for name, model in metrics["models"].items():
        spread = [wording.with_spread(model)] * has_folds
        table.add_row(
            Text(wording.model_name(name, metrics["is_blend"])), *spread, wording.with_interval(model["auc"])
        )
    return table
