"""A task as a whole: its outcome, who takes part, and how histories are formed."""

from collections.abc import Iterator
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ehrcommon.errors import UserError
from ehrcommon.tasks.code_lists import PROCEDURE_SYSTEMS, CodeLists, Drugs, system_name
from ehrcommon.tasks.horizon import Horizon
from ehrcommon.tasks.phenotypes import Clause, Phenotype, Position, clauses_of
from ehrcommon.tasks.values import (
    Count,
    Days,
    ExtraToken,
    ExtraTokens,
    Listed,
    Mistake,
    Months,
    Name,
    Strict,
    VisitUnit,
    like,
)

_SEXES = {"f": "F", "female": "F", "m": "M", "male": "M"}
Sex = Annotated[Literal["F", "M"], BeforeValidator(lambda sex: _SEXES.get(str(sex).lower(), sex))]
Visits = Annotated[int, Field(ge=0, le=1_000_000)]
TokenLengths = Annotated[
    dict[str, Annotated[int, Field(ge=1, le=100)]],
    AfterValidator(lambda lengths: {system_name(name): length for name, length in lengths.items()}),
]


class Outcome(Strict):
    phenotype: Name | None = like(
        "heart_failure", description="The outcome is the first occurrence of this phenotype."
    )
    recurrent: bool = like(
        "true",
        False,
        description="If true, an earlier outcome does not exclude the patient, and the next one counts.",
    )
    codes: CodeLists = like(
        "{ICD10: [I50]}", {}, description="The outcome is the first record with one of these codes."
    )
    sources: Listed[Position | Literal["confirmed"]] = like(
        "[main, cause_of_death]",
        ["main", "secondary"],
        min_length=1,
        description="Where `codes` count: `main`, `secondary`, `cause_of_death` or `confirmed`. A diagnosis "
        "in a position that is not listed acts as an `exclude_prior` code.",
    )
    confirmed_cases: Path | None = like(
        "confirmed.csv",
        description="Your table of confirmed cases, with the columns `patient_id` and `date`. List "
        "`confirmed` under `sources` too.",
    )
    mapped_tokens: CodeLists = like(
        "{ICD9: [4280]}",
        {},
        description="These take the place of `codes` in a source whose ICD-10-CM is mapped to ICD-9-CM. "
        "They match the mapped and shortened codes, as in `hf-paper`.",
    )
    on_tokens: bool = like(
        "false",
        False,
        description="If true, `codes` match the mapped and shortened codes. The build sets it when it uses "
        "`mapped_tokens`.",
    )
    long_stay_days: Annotated[float, Field(gt=0, le=10_000)] | None = like(
        "5", description="The outcome is a stay of more than this many days. It cannot have a horizon."
    )
    death: bool = like(
        "true", False, description="If true, the outcome is death from any cause. It needs a horizon."
    )
    readmission: bool = like(
        "true", False, description="If true, the outcome is a new hospital admission. It needs a horizon."
    )

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        is_listed = self.codes or self.confirmed_cases
        if (
            sum(map(bool, (self.phenotype, is_listed, self.long_stay_days, self.death, self.readmission)))
            != 1
        ):
            raise ValueError(
                "give one of phenotype, codes, confirmed_cases, long_stay_days, death and readmission"
            )
        if ("confirmed" in self.sources) != (self.confirmed_cases is not None):
            raise ValueError("`confirmed` in sources and the file confirmed_cases go together")
        if self.phenotype and self.sources != ["main", "secondary"]:
            raise Mistake("it belongs in the phenotype's definition", "sources")
        return self

    @property
    def is_recorded(self) -> bool:
        """Whether it is a phenotype, named or written in short."""
        return bool(self.phenotype or self.codes or self.confirmed_cases)


class Rule(Strict):
    has: Name | None = like(
        "diabetes", description="The patient met this phenotype by the index date, that day included."
    )
    within_days: Days | None = like(
        "365",
        description="For `has`, only the records that became known on the index date or in this many days "
        "before it count.",
    )
    sex: Sex | None = like("F", description="The patient is known to be of this sex, `F` or `M`.")

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.has is None) == (self.sex is None):
            raise Mistake("give one of has and sex in each entry", "has")
        if self.sex and self.within_days is not None:
            raise Mistake("it needs has", "within_days")
        return self


class Covariates(Strict):
    file: Path = Field(
        examples=["baseline.csv"], description="Your table, with one or more rows for each patient."
    )
    columns: Listed[Name] = Field(
        min_length=1,
        max_length=1000,
        examples=["[bmi, smoking]"],
        description="The columns that the models read.",
    )
    id: str | None = like(
        "LopNr", description="The column of patient ids, if it is not recognised by its name."
    )
    date: str | None = like(
        "measured",
        description="The column that dates the values. A column named `date` is used without this.",
    )
    categories: Listed[Name] = like("[region]", [], description="Columns whose numbers stand for categories.")


class Task(Strict):
    name: str = Field(
        pattern=r"^\w[\w .-]*$",
        examples=["heart-failure"],
        description="The name of the cohort's folder and of the run's. It defaults to the name of the task "
        "file.",
    )
    description: str = like("heart failure", "", description="What the reports call the outcome.")
    design: Literal["next_visit", "fixed_horizon"] = like(
        "fixed_horizon",
        "next_visit",
        description="`fixed_horizon` if the task has a horizon, and otherwise `next_visit`. You need not "
        "give it.",
    )
    phenotypes: dict[Name, Phenotype] = like(
        "{diabetes: {codes: {ICD10: [E11]}}}",
        {},
        description="Named definitions of conditions and treatments, for the other fields to use.",
    )
    outcome: Outcome | None = like(
        "{codes: {ICD10: [I50]}}",
        description="What to predict. It can be left out only if `index_table` holds the labels.",
    )
    include: Listed[Rule] = like(
        "[{has: diabetes}, {sex: F}]",
        [],
        max_length=100,
        description="Inclusion criteria. A sample must meet all of them.",
    )
    exclude: Listed[Rule] = like(
        "[{has: coronary, within_days: 365}]",
        [],
        max_length=100,
        description="Exclusion criteria. A sample must meet none of them.",
    )
    covariates: Listed[Covariates] = like(
        "{file: baseline.csv, columns: [bmi, smoking]}",
        [],
        description="One or more tables of your own, whose columns every model reads.",
    )
    describe: Listed[Name] = like(
        "[diabetes]",
        [],
        description="Phenotypes to show in Table 1 and as subgroups. The models do not read them.",
    )
    split_by: str | None = like(
        "household",
        description="A column of the source's table of people. Patients with the same value stay in one "
        "split and fold.",
    )
    removed_drugs: Drugs = like(
        "[C03C, C09A]",
        [],
        description="ATC codes that are kept out of every history, because they would give the outcome "
        "away. A combination that contains one goes too, and so does a code that is too short "
        "to tell.",
    )
    exclude_prior: CodeLists = like(
        "{ICD10: [F01]}", {}, description="A patient is no longer at risk after one of these codes."
    )
    never_control_drugs: Drugs = like(
        "[N06DA]",
        [],
        description="A patient is no longer at risk after one of these ATC codes. After the index date, "
        "such a drug changes no label.",
    )
    min_visits: Visits | dict[VisitUnit, Visits] = like(
        "{stay: 3, window: 5}",
        2,
        description="The visits that a sample needs, as one number or one for stays and one for windows. In "
        "a next-visit task, the predicted visit counts. With a horizon the default is 1, and 0 "
        "allows a sample with no history.",
    )
    min_code_count: Count = like(
        "20",
        20,
        description="A code is dropped from the histories if fewer visits than this have it, outside the "
        "test split.",
    )
    token_length: TokenLengths = like(
        "{ATC: 5}",
        {},
        description="How many characters of each system's codes the models read. ICD and ATC codes keep "
        "four unless you say otherwise.",
    )
    extra_tokens: ExtraTokens = like(
        "[procedures, labs]", [], description="Adds `procedures`, `labs` or both to the histories."
    )
    lab_bins: Annotated[int, Field(ge=2, le=20)] = like(
        "5", 5, description="The number of quantile groups for each laboratory test, from 2 to 20."
    )
    matching: Literal["length", "paper", "none"] = like(
        "none",
        "length",
        description="How a next-visit task chooses its controls: `length`, `none` or `paper`. With a "
        "horizon it is always `none`.",
    )
    window_months: Months = like(
        "6", 6, description="The length of a window, in sources where a visit is a window of time."
    )
    seed: Annotated[int, Field(ge=0, lt=2**63)] = like(
        "1", 0, description="It decides the split, the controls and the folds."
    )
    horizon: Horizon | None = like(
        "{index_date: 2010-01-01, months: 60}",
        description="When to predict, and how far ahead. Without it, the task predicts the next visit.",
    )

    @model_validator(mode="before")
    @classmethod
    def _follow_the_design(cls, content: Any) -> Any:
        if not isinstance(content, dict) or content.get("horizon") is None:
            return content
        return {"design": "fixed_horizon", "matching": "none", "min_visits": 1} | content

    @model_validator(mode="after")
    def _fits_its_design(self) -> Self:
        outcome, horizon = self.outcome, self.horizon
        if (self.design == "fixed_horizon") != (horizon is not None):
            raise Mistake("design is fixed_horizon exactly when there is a horizon", "design")
        if horizon and self.matching != "none":
            raise Mistake("it must be none: a fixed-horizon cohort keeps its natural prevalence", "matching")
        if not horizon and 0 in (
            self.min_visits.values() if isinstance(self.min_visits, dict) else [self.min_visits]
        ):
            raise Mistake("it can be 0 only with a horizon", "min_visits")
        if outcome is None:
            if not (horizon and horizon.index_table):
                raise Mistake("it is needed, unless horizon.index_table holds the labels", "outcome")
            return self
        if horizon and not (horizon.months or horizon.days or horizon.until):
            raise Mistake("give one of months (--horizon-months) and days", "horizon")
        if horizon and outcome.long_stay_days:
            raise Mistake("it cannot have a horizon", "outcome", "long_stay_days")
        if not horizon and (outcome.death or outcome.readmission):
            raise Mistake("outcome.death and outcome.readmission need a horizon", "outcome")
        if outcome.recurrent and self.matching == "paper":
            raise Mistake("the paper's design has only first occurrences", "outcome", "recurrent")
        return self

    @model_validator(mode="after")
    def _defines_its_names(self) -> Self:
        for name, place in self._names_used():
            if name not in self.phenotypes:
                near = "".join(
                    f" Did you mean {other}?" for other in get_close_matches(name, self.phenotypes, 1)
                )
                raise Mistake(f"{name} is not defined under phenotypes.{near}", *place)
        self.clauses()
        columns = ["patient_id", "sample", *self.describe, *self.covariate_names]
        if repeated := [name for name in columns if columns.count(name) > 1]:
            raise Mistake(
                f"{repeated[0]} is taken: each covariate and described phenotype needs its own name"
            )
        return self

    def _names_used(self) -> Iterator[tuple[str, tuple[str | int, ...]]]:
        if self.outcome and self.outcome.phenotype:
            yield self.outcome.phenotype, ("outcome", "phenotype")
        if self.horizon and self.horizon.index_event:
            yield self.horizon.index_event, ("horizon", "index_event")
        for field, rules in (("include", self.include), ("exclude", self.exclude)):
            yield from ((rule.has, (field, n, "has")) for n, rule in enumerate(rules) if rule.has)
        yield from ((name, ("describe", n)) for n, name in enumerate(self.describe))
        for name, definition in self.phenotypes.items():
            yield from (
                (part.phenotype, ("phenotypes", name)) for part in definition.parts() if part.phenotype
            )

    def clauses(self) -> dict[str, list[Clause]]:
        """Of each phenotype, with the names in it written out."""
        uses = {
            name: [part.phenotype for part in definition.parts() if part.phenotype]
            for name, definition in self.phenotypes.items()
        }
        named: dict[str, list[Clause]] = {}
        try:
            for name in TopologicalSorter(uses).static_order():
                named[name] = clauses_of(self.phenotypes[name], named)
        except CycleError as error:
            raise Mistake("it is defined in terms of itself", "phenotypes", error.args[1][0]) from None
        except ValueError as error:
            raise Mistake(str(error), "phenotypes", name) from None
        return named

    @property
    def covariate_names(self) -> list[str]:
        return [name for table in self.covariates for name in table.columns]

    @property
    def searched_tables(self) -> list[ExtraToken]:
        """The optional tables that its code lists may be found in."""
        parts = [part for definition in self.phenotypes.values() for part in definition.parts()]
        lists = [
            *(part.codes for part in parts),
            self.exclude_prior,
            self.outcome.codes if self.outcome else {},
        ]
        systems = {system for codes in lists for system in codes}
        searches: dict[ExtraToken, object] = {
            "labs": systems & {"LAB", "LOINC", "OMOP"} or any(part.has_limits for part in parts),
            "procedures": systems & {*PROCEDURE_SYSTEMS, "CPT4", "HCPCS", "SNOMED", "OMOP"},
        }
        return [kind for kind, is_searched in searches.items() if is_searched]

    def resolved(self, visit_unit: VisitUnit, maps_to_icd9: bool) -> "Task":
        """Settles what depends on the source."""
        min_visits, outcome = self.min_visits, self.outcome
        if isinstance(min_visits, dict):
            if visit_unit not in min_visits:
                raise UserError(f"The task's min_visits has no entry for this source's visits: {visit_unit}.")
            min_visits = min_visits[visit_unit]
        if outcome and outcome.mapped_tokens:
            mapped = {"codes": outcome.mapped_tokens, "on_tokens": True} if maps_to_icd9 else {}
            outcome = outcome.model_copy(update={"mapped_tokens": {}} | mapped)
        return self.model_copy(update={"min_visits": min_visits, "outcome": outcome})
