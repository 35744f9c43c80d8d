"""What a build counted, as its manifest."""

from collections import Counter
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from ehrcommon.manifest import ListedCode, Manifest, Step
from ehrprep.cohort.actions import Actions
from ehrprep.cohort.flow import INCLUDED, attrition
from ehrprep.database import records
from ehrprep.ingest.ledger import Fate, table_entry
from ehrprep.reasons import Reason

FINDING_TABLES = ["attrition", "listed_code_totals", "phenotype_totals"]
MANIFEST_TABLES = [
    *FINDING_TABLES,
    *("record_fate_totals", "measurement_totals", "table_matches", "unmapped_codes", "rare_tokens"),
    *("lab_edges", "history_limit", "outcome_period"),
]


@dataclass(frozen=True)
class Findings:
    """Whom a task's phenotypes, codes and rules find."""

    attrition: list[Step]
    # The included samples. None counts the censored, and those that are only to be scored.
    labels: Counter[int | None]
    phenotypes: dict[str, int]
    listed_codes: list[ListedCode]


def _rows(actions: Actions, table: str, order: str = "ALL") -> list[dict[str, Any]]:
    return records(actions.connection.execute(f"FROM {table} ORDER BY {order}"))


def findings(actions: Actions) -> Findings:
    counted = {row["rule"]: row for row in _rows(actions, "attrition")}
    cases, controls, samples = (
        counted[INCLUDED][name] for name in ("with_outcome", "without_outcome", "samples")
    )
    entries = zip(actions.plan.definitions.entries, _rows(actions, "listed_code_totals"), strict=True)
    found = {row["name"]: row["patients"] for row in _rows(actions, "phenotype_totals")}
    return Findings(
        attrition(actions.lines, counted),
        +Counter({1: cases, 0: controls, None: samples - cases - controls}),
        {name: found[name] for name in actions.plan.task.phenotypes},
        [
            ListedCode(
                listed_in=name,
                system=entry.system,
                code=entry.code,
                is_excepted=entry.is_excepted,
                patients=row["patients"],
            )
            for entry, row in entries
            if (name := entry.criterion.listed_in)
        ],
    )


def describe_cohort(actions: Actions, found: Findings, inputs: list[dict[str, Any]]) -> Manifest:
    plan, summary = actions.plan, actions.events.summary
    task, source, is_shifted = plan.task, plan.source, plan.observation.dates_shifted
    measurements = [
        *summary["measurements"],
        *_rows(actions, "measurement_totals"),
        *_rows(actions, "table_matches"),
    ]
    totals = {Reason.named(row["reason"]): row["rows"] for row in _rows(actions, "record_fate_totals")}
    fates = Counter({Fate(reason, reason is Reason.KEPT): rows for reason, rows in totals.items()})
    period, is_followed = actions.outcome_period, "followed" in plan.modes
    return Manifest.model_validate(
        {
            "made_by": f"ehrprep {version('ehrprep')}",
            "purpose": plan.purpose,
            "task": task,
            "split": {
                "seed": task.seed,
                "test_from": task.horizon and task.horizon.test_from,
                "by": task.split_by,
            },
            "last_visits": _rows(actions, "history_limit")[0]["visits"],
            "source": {
                "kind": source.kind,
                "visit_unit": plan.visit_unit,
                "icd_mapping": plan.icd_mapping,
                "dates_shifted": is_shifted,
                "follow_up": plan.observation.follow_up if is_followed else None,
                "follow_up_end": period.ends if is_followed else None,
                "has_deaths": summary["deaths"] > 0,
                "periods": period.periods,
                "simulated": any(
                    (folder / "truth" / "risk_codes.json").is_file()
                    for folder in (source.folder, source.folder.resolve().parent)
                ),
            },
            "inputs": inputs,
            "attrition": found.attrition,
            "rows": [
                *summary["rows"],
                *plan.tables.ledger.tables(),
                table_entry("records in this task", fates.total(), fates),
            ],
            "measurements": {entry["name"]: entry for entry in measurements},
            "records_by_year": []
            if is_shifted or source.counts_days_from_entry
            else summary["records_by_year"],
            "unmapped_drugs": summary["unmapped_drugs"],
            "unmapped_codes": _rows(actions, "unmapped_codes", "rows DESC, code"),
            "rare_tokens": _rows(actions, "rare_tokens", "count DESC, code"),
            "lab_edges": [row | {"item": _as_stored(row["item"])} for row in _rows(actions, "lab_edges")],
            "phenotypes": found.phenotypes,
            "listed_codes": found.listed_codes,
            "covariates": plan.tables.covariates,
            "described": task.describe,
        }
    )


def _as_stored(item: str) -> int | str:
    return int(item) if item.isascii() and item.isdigit() and str(int(item)) == item else item
