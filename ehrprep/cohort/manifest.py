"""`manifest.json`: what a cohort was made from, and what was counted on the way."""

import json
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from ehrcommon.cohort_format import FORMAT_VERSION
from ehrprep.cohort.plan import Plan, has_shifted_dates
from ehrprep.database import records, run
from ehrprep.ingest.ledger import KEPT, Fate, table_entry
from ehrprep.sources.layout import Source


def describe_cohort(
    connection: DuckDBPyConnection, source: Source, summary: dict[str, Any], plan: Plan
) -> dict[str, Any]:
    is_shifted, horizon = has_shifted_dates(source, summary), plan.task.horizon
    measurements = [*summary["measurements"], *records(run(connection, "output/measurement_totals"))]
    event_fates = Counter(
        {
            Fate(reason, reason == KEPT): rows
            for reason, rows in run(connection, "output/event_fates").fetchall()
        }
    )
    (last_visits,) = connection.execute("SELECT getvariable('last_visits')").fetchall()[0]
    return {
        "format_version": FORMAT_VERSION,
        "made_by": f"ehrprep {version('ehrprep')}",
        "purpose": "scoring" if plan.trained else "training",
        "task": plan.task.model_dump(mode="json"),
        "split": {"seed": plan.task.seed, "test_from": horizon and horizon.test_from},
        "last_visits": last_visits,
        "source": {
            "kind": source.kind,
            "visit_unit": plan.visit_unit,
            "icd_mapping": plan.icd_mapping,
            "dates_shifted": is_shifted,
            "follow_up_end": horizon and plan.source_end(source, summary),
            "simulated": any(
                (folder / "truth" / "risk_codes.json").is_file()
                for folder in (source.folder, source.folder.resolve().parent)
            ),
        },
        "rows": [*summary["rows"], table_entry("records in this task", event_fates.total(), event_fates)],
        "measurements": {
            entry["name"]: {key: entry[key] for key in ("numerator", "denominator")} for entry in measurements
        },
        "records_by_year": [] if is_shifted else summary["records_by_year"],
        "unmapped_drugs": summary["unmapped_drugs"],
        "unmapped_codes": records(run(connection, "output/unmapped_codes")),
        "rare_tokens": records(run(connection, "output/rare_tokens")),
        "lab_edges": records(connection.execute("FROM lab_edges ORDER BY ALL")) if plan.has_labs else [],
    }


def write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    (folder / "manifest.json").write_text(json.dumps(manifest, indent=1, default=str), encoding="utf-8")
