"""A task, settled for one source: the values that the SQL steps read."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl

from ehrcommon.cohort_format import FORMAT
from ehrcommon.errors import UserError
from ehrprep.sources.layout import Source
from ehrprep.sources.settings import FILE_NAME
from ehrprep.task import Horizon, Task, VisitUnit

GEMS = "ICD-10-CM to ICD-9-CM (CMS GEMs)"
USER_MAP = "ICD-9 to ICD-10 (user's map)"
# MIMIC-IV records deaths for a year after the last discharge.
_MONTHS_AFTER_LAST_RECORD = {"mimic4": 12, "meds": 0, "omop": 0}


@dataclass(frozen=True)
class Trained:
    """What new patients' histories must share with the cohort that a model was trained on."""

    vocabulary: pl.DataFrame
    last_visits: int | None
    index_date: date | None
    source: dict[str, Any]
    lab_edges: pl.DataFrame
    tables_read: set[str]


@dataclass(frozen=True)
class Plan:
    task: Task
    visit_unit: VisitUnit
    icd_mapping: str | None
    descriptions: pl.DataFrame
    user_map: pl.DataFrame | None = None
    trained: Trained | None = None

    @property
    def design(self) -> str:
        """New patients are always cut at an index date, if only the last day of their record."""
        return "fixed_horizon" if self.trained else self.task.design

    @property
    def has_labs(self) -> bool:
        return "labs" in self.task.extra_tokens

    def listed_codes(self) -> pl.DataFrame:
        task = self.task
        lists = {
            "outcome": task.outcome.codes,
            "exclusion": task.exclude_prior,
            "removed": {"ATC": task.removed_drugs},
            "never_control": {"ATC": task.never_control_drugs},
        }
        rows = [
            (name, f"{system}/{code}")
            for name, systems in lists.items()
            for system, codes in systems.items()
            for code in codes
        ]
        return pl.DataFrame(rows, schema={"list": pl.String, "prefix": pl.String}, orient="row")

    def variables(self, source: Source, summary: dict[str, Any]) -> dict[str, object]:
        task, outcome, trained = self.task, self.task.outcome, self.trained
        horizon = task.horizon or Horizon.model_construct()
        index_rule = horizon.model_dump(include={"index_date", "index_age", "index_visit"})
        if trained and trained.index_date:
            index_rule = dict.fromkeys(index_rule) | {"index_date": trained.index_date}
        if index_rule["index_date"] and has_shifted_dates(source, summary):
            raise UserError(
                "This source's dates are shifted for each patient, so a calendar index date means nothing. "
                "Use a task file with horizon.index_age or horizon.index_visit."
            )
        if horizon.test_from and not trained and has_shifted_dates(source, summary):
            raise UserError(
                "This source's dates are shifted for each patient, so horizon.test_from cannot be used."
            )
        trims_cases = outcome.long_stay_days is not None
        source_end = self.source_end(source, summary)
        return {
            **task.model_dump(include={"seed", "min_code_count", "window_months", "lab_bins"}),
            **outcome.model_dump(include={"on_tokens", "long_stay_days", "death", "readmission"}),
            **horizon.model_dump(include={"gap_days", "washout_months", "min_age", "max_age", "test_from"}),
            **index_rule,
            # A next-visit minimum counts future visits too, and new patients have none.
            "min_visits": 1 if trained and not task.horizon else task.min_visits,
            "outcome_sources": [*outcome.sources, *["drug"] * ("ATC" in outcome.codes)],
            "visits_are_stays": self.visit_unit == "stay",
            "mapped_system": {GEMS: "ICD10", USER_MAP: "ICD9", None: None}[self.icd_mapping],
            "folds": FORMAT["folds"],
            "trims_cases": trims_cases,
            "cuts_controls_earlier": task.matching == "length" and not trims_cases and not trained,
            "horizon_months": horizon.months or 0,
            "horizon_days": horizon.days or 0,
            "source_end": source_end,
            "months_after_last_record": None if source_end else _MONTHS_AFTER_LAST_RECORD.get(source.kind),
            "has_index_dates": self.design == "fixed_horizon",
            "is_scoring": trained is not None,
            "indexes_on_last_record": trained is not None and set(index_rule.values()) == {None},
            "last_visits": trained.last_visits if trained else None,
        }

    def source_end(self, source: Source, summary: dict[str, Any]) -> date | None:
        """The first day past which a register that can show the outcome would no longer show it."""
        stated = source.settings.follow_up_end or {}
        if isinstance(stated, date):
            return stated
        if unknown := stated.keys() - {item.layout.name for item in source.inputs}:
            raise UserError(f"{FILE_NAME}: follow_up_end names {min(unknown)}, which is not in this source.")
        outcome = self.task.outcome
        roles = {"cause_of_death"} if outcome.death else {*outcome.sources} - {"confirmed"}
        registers = {end["register"]: end for end in summary["register_ends"] if end["role"] in roles}
        if outcome.death and "deaths" in stated:
            return stated["deaths"]
        if outcome.readmission and "inpatient" in registers:
            registers = {"inpatient": registers["inpatient"]}
        if source.kind in _MONTHS_AFTER_LAST_RECORD:
            return min(stated.values(), default=None)
        registers = registers or {
            end["register"]: end for end in summary["register_ends"] if end["role"] != "confirmed"
        }
        ends = [stated.get(name) or date.fromisoformat(end["last_day"]) for name, end in registers.items()]
        return min(ends, default=None)


def has_shifted_dates(source: Source, summary: dict[str, Any]) -> bool:
    years = summary["records_by_year"]
    future = sum(year["rows"] for year in years if year["year"] > date.today().year)
    return source.kind == "mimic4" or 2 * future > sum(year["rows"] for year in years)


def make_plan(task: Task, source: Source, user_map: pl.DataFrame | None, trained: Trained | None) -> Plan:
    maps_to_icd9 = source.settings.map_icd10_to_icd9
    if maps_to_icd9 is None:
        maps_to_icd9 = source.kind == "mimic4"
    icd_mapping = USER_MAP if user_map is not None else GEMS if maps_to_icd9 else None
    visit_unit: VisitUnit = "stay" if task.outcome.long_stay_days else source.visit_unit
    if trained:
        visit_unit = trained.source["visit_unit"]
        if trained.source["icd_mapping"] == USER_MAP and user_map is None:
            raise UserError("The trained cohort was built with --icd-map. Give the same map here.")
        if trained.source["icd_mapping"] == GEMS and user_map is not None:
            raise UserError("The trained cohort's tokens are mapped to ICD-9, so --icd-map cannot be used.")
        icd_mapping = USER_MAP if user_map is not None else trained.source["icd_mapping"]
    none = pl.DataFrame(schema=dict.fromkeys(("system", "code", "description"), pl.String))
    descriptions = pl.concat([none, *source.descriptions]).group_by("system", "code").min()
    task = task.resolved(visit_unit, icd_mapping == GEMS)
    return Plan(task, visit_unit, icd_mapping, descriptions, user_map, trained)
