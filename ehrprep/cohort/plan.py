"""A task, settled for one source: the values that the SQL reads, and the modes that pick its files."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from ehrcommon.cohort_format import FORMAT
from ehrcommon.errors import UserError
from ehrcommon.manifest import IcdMapping, Manifest
from ehrcommon.tasks.horizon import Horizon
from ehrcommon.tasks.task import Outcome, Task
from ehrcommon.tasks.values import VisitUnit, as_list
from ehrprep.cohort.definitions import Definitions
from ehrprep.cohort.follow_up import Observation
from ehrprep.cohort.own_tables import OwnTables
from ehrprep.ingest.ledger import is_many
from ehrprep.sources.layout import Source
from ehrprep.sources.settings import FILE_NAME

CONTROLS_A_CASE = 4


@dataclass(frozen=True)
class Trained:
    """The cohort that a model was trained on. `horizon` picks the new patients' index dates."""

    manifest: Manifest
    vocabulary: pl.DataFrame
    horizon: Horizon | None
    is_labelled: bool


@dataclass(frozen=True)
class Plan:
    task: Task
    visit_unit: VisitUnit
    icd_mapping: IcdMapping | None
    user_map: pl.DataFrame | None
    observation: Observation
    tables: OwnTables
    trained: Trained | None

    @property
    def source(self) -> Source:
        return self.observation.source

    @property
    def horizon(self) -> Horizon | None:
        return self.trained.horizon if self.trained else self.task.horizon

    @property
    def purpose(self) -> str:
        return "training" if not self.trained else "validation" if self.trained.is_labelled else "scoring"

    @cached_property
    def definitions(self) -> Definitions:
        return Definitions(self.task)

    @property
    def min_visits(self) -> int:
        """A next-visit minimum counts the target, which needs a visit before it. Scoring has no target."""
        assert isinstance(self.task.min_visits, int)
        if self.purpose == "scoring" and not self.task.horizon:
            return 1
        return max(self.task.min_visits, 2 * (self._design() == "next_visit"))

    def values(self) -> dict[str, object]:
        task, horizon = self.task, self.horizon or Horizon.model_construct()
        outcome_roles = (each.roles for clause in self.definitions.clauses("outcome") for each in clause)
        fields = {"clean_days", "every", "gap_days", "washout_months", "min_age", "max_age", "test_from"}
        return {
            **task.model_dump(include={"seed", "min_code_count", "window_months", "lab_bins"}),
            **horizon.model_dump(include=fields),
            "min_visits": self.min_visits,
            "long_stay_days": task.outcome.long_stay_days if task.outcome else None,
            "outcome_sources": sorted({"main"}.union(*outcome_roles)),
            "index_dates": as_list(horizon.index_date),
            "index_ages": as_list(horizon.index_age),
            "index_visit": None if horizon.index_visit == "every" else horizon.index_visit,
            "horizon_months": horizon.longest_months,
            "horizon_days": horizon.longest_days,
            "months_after_last_record": self.source.traits.days_after_discharge // 30,
            "mapped_system": {"icd10_to_icd9": "ICD10", "icd9_to_icd10": "ICD9"}.get(self.icd_mapping or ""),
            "last_visits": self.trained.manifest.last_visits if self.trained else None,
            "folds": FORMAT["folds"],
            "controls_a_case": CONTROLS_A_CASE,
        }

    @cached_property
    def modes(self) -> frozenset[str]:
        """The words that `steps.py` picks its files by."""
        task, horizon, uses = self.task, self.horizon or Horizon.model_construct(), self.definitions.uses
        outcome = task.outcome or Outcome.model_construct()
        is_labelled = self.purpose != "scoring"
        holds = {
            self.purpose: True,
            self._design(): True,
            self._split(): True,
            f"{self.visit_unit}s": True,
            self._map(): True,
            self.observation.periods_mode: True,
            "lab_tokens" if self.source.gives_tokens("lab") else "no_lab_tokens": True,
            "until_discharge" if horizon.until else "until_a_time": True,
            "to_last_record" if self.observation.follow_up == "last_record" else "to_the_end": True,
            "matched" if task.matching == "length" and is_labelled else "unmatched": True,
            self._index_rule(): True,
            "own_index_dates": self.horizon or self._design() == "next_visit",
            "followed": self.horizon and task.outcome and is_labelled,
            "own_labels": not task.outcome and is_labelled,
            "recorded": outcome.is_recorded,
            "first_occurrence": outcome.is_recorded and not outcome.recurrent,
            "long_stay": outcome.long_stay_days,
            "death": outcome.death,
            "readmission": outcome.readmission,
            "exclusion": "exclusion" in uses,
            "treatment": "treatment" in uses,
            "limits": any(criterion.definition.has_limits for criterion in self.definitions.criteria),
            "own_rules": task.include or task.exclude,
            "age_limits": horizon.min_age is not None or horizon.max_age is not None,
            "washout": horizon.washout_months,
            "gap": horizon.gap_days,
            "needs_history": self.min_visits,
            "calendar": not self.observation.dates_shifted,
            "baseline": task.covariates or task.describe,
        }
        return frozenset(mode for mode, is_held in holds.items() if is_held)

    def _design(self) -> str:
        """New patients are always cut at an index date, if only the last day of their record."""
        if self.purpose == "scoring" or self.horizon:
            return "fixed"
        return "paper" if self.task.matching == "paper" else "next_visit"

    def _map(self) -> str:
        is_older = self.trained and self.trained.manifest.format_version == 1
        return (
            "map_of_format_1"
            if is_older and self.icd_mapping == "icd10_to_icd9"
            else self.icd_mapping or "unmapped"
        )

    def _index_rule(self) -> str:
        if not self.horizon:
            return "last_record" if self.purpose == "scoring" else "targets"
        return self.horizon.index_at if self.horizon.index_visit else self.horizon.index_rule

    def _split(self) -> str:
        if self.trained:
            return "new_patients"
        if not (self.horizon and self.horizon.test_from):
            return "by_hash"
        straddles = self.horizon.is_repeated or self.tables.repeats_patients or self.task.split_by
        return "by_time_and_hash" if straddles else "by_time"


def icd_mapping(source: Source, has_user_map: bool, trained: Trained | None) -> IcdMapping | None:
    maps_to_icd9 = source.settings.map_icd10_to_icd9
    if trained:
        learned = trained.manifest.source.icd_mapping
        if learned == "icd9_to_icd10" and not has_user_map:
            raise UserError("The trained cohort was built with --icd-map. Give the same map here.")
        if learned == "icd10_to_icd9" and has_user_map:
            raise UserError("The trained cohort's tokens are mapped to ICD-9, so --icd-map cannot be used.")
        maps_to_icd9 = learned == "icd10_to_icd9"
    elif maps_to_icd9 is None:
        maps_to_icd9 = source.traits.maps_to_icd9
    return "icd9_to_icd10" if has_user_map else "icd10_to_icd9" if maps_to_icd9 else None


def visit_unit(task: Task, source: Source, trained: Trained | None) -> VisitUnit:
    if trained:
        return trained.manifest.source.visit_unit
    return "stay" if task.outcome and task.outcome.long_stay_days else source.visit_unit


def _refuse_unclassed_drugs(plan: Plan) -> None:
    """Where drugs decide who is in the study or has the outcome, one with no class passes for none."""
    searches_drugs = any(
        entry.system == "ATC" and entry.criterion.is_searched for entry in plan.definitions.entries
    )
    for counted in plan.observation.summary["measurements"]:
        if searches_drugs and counted["name"] == "drugs_unmapped":
            lost, rows = counted["numerator"], counted["denominator"]
            if is_many(lost, rows, plan.source.settings.droppable_share("drugs")):
                raise UserError(
                    f"The task searches for drugs, and {lost:,} of {rows:,} drug rows have no ATC class. "
                    "Class them with --drug-map or --ndc-directory. If the loss is intended, add "
                    f"`max_dropped_share: {{drugs: 1}}` to {FILE_NAME}."
                )


def refuse_unanswerable(plan: Plan) -> None:
    _refuse_unclassed_drugs(plan)
    if not (horizon := plan.horizon):
        return
    if plan.observation.dates_shifted and horizon.index_date:
        raise UserError(
            "This source's dates are shifted for each patient, so a calendar index date means nothing. "
            "Use a task file with horizon.index_age or horizon.index_visit."
        )
    if plan.observation.dates_shifted and horizon.test_from and not plan.trained:
        raise UserError(
            "This source's dates are shifted for each patient, so horizon.test_from cannot be used."
        )
    if "followed" in plan.modes:
        plan.observation.require_an_end(horizon)
