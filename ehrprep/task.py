"""What a cohort is built to predict, and under which rules."""

import re
from datetime import date
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ehrcommon.errors import UserError
from ehrprep.reading.yaml_files import Strict, read_yaml, validated

BUILT_IN = Path(str(files("ehrcommon.schemas"))) / "tasks"
VisitUnit = Literal["stay", "window"]
ExtraToken = Literal["procedures", "labs"]

# A listed code stands for every code that starts with it.
_PREFIX_SHAPES = {
    "ICD7": r"\d{3,5}",
    "ICD8": r"\d{3,5}",
    "ICD9": r"\d{3}(\d{0,2}|[A-X])|V\d{2}(\d{0,2}|[A-X])|E\d{3,4}",
    "ICD10": r"[A-Z]\d([0-9AB][0-9A-Z]{0,4})?",
    "ATC": r"[ABCDGHJLMNPRSV](\d{2}([A-Z]([A-Z](\d{2})?)?)?)?",
}


def _prefixes(system: str, codes: list[str]) -> list[str]:
    cleaned = [re.sub(r"[.,]", "", code.strip().upper()) for code in codes]
    for code, original in zip(cleaned, codes, strict=True):
        if not re.fullmatch(_PREFIX_SHAPES.get(system, r"\S.*"), code):
            raise ValueError(f"{original!r} is a malformed {system} code")
    return cleaned


def _code_lists(lists: dict[str, list[str]]) -> dict[str, list[str]]:
    cleaned: dict[str, list[str]] = {}
    for name, codes in lists.items():
        system = name.upper().replace("-", "")
        if system not in _PREFIX_SHAPES:
            raise ValueError(f"{name!r} is not one of {', '.join(_PREFIX_SHAPES)}")
        cleaned.setdefault(system, []).extend(_prefixes(system, codes))
    return cleaned


def _iso_date(value: Any) -> Any:
    # pydantic alone would read 20100101 as seconds since 1970.
    try:
        return date.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError(f"{value!r} is not a date of the form 2010-03-25") from None


def _kinds(kinds: Any) -> Any:
    """Also `procedures,labs` or `none`, as a command line gives them."""
    if not isinstance(kinds, str):
        return kinds
    words = kinds.lower().replace(",", " ").split()
    return [] if words == ["none"] else words


ExtraTokens = Annotated[
    list[ExtraToken], BeforeValidator(_kinds), AfterValidator(lambda kinds: sorted(set(kinds)))
]
Day = Annotated[date, BeforeValidator(_iso_date)]
CodeLists = Annotated[dict[str, list[str]], AfterValidator(_code_lists)]
Drugs = Annotated[list[str], AfterValidator(lambda codes: _prefixes("ATC", codes))]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Months = Annotated[int, Field(ge=1, le=1200)]
Age = Annotated[int, Field(ge=0, le=130)]


class Outcome(Strict):
    codes: CodeLists = {}
    sources: list[Literal["main", "secondary", "cause_of_death", "confirmed"]] = Field(
        ["main", "secondary"], min_length=1
    )
    confirmed_cases: Path | None = None
    # Takes the place of `codes` in sources whose ICD-10-CM is mapped to ICD-9-CM.
    mapped_tokens: CodeLists = {}
    on_tokens: bool = False
    long_stay_days: Annotated[float, Field(gt=0, le=10_000)] | None = None
    death: bool = False
    readmission: bool = False

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        has_codes = any(self.codes.values())
        is_dated = has_codes or self.confirmed_cases is not None
        if is_dated + (self.long_stay_days is not None) + self.death + self.readmission != 1:
            raise ValueError("give one of codes, confirmed_cases, long_stay_days, death and readmission")
        if ("confirmed" in self.sources) != (self.confirmed_cases is not None):
            raise ValueError("`confirmed` in sources and the file confirmed_cases go together")
        return self


class Horizon(Strict):
    index_date: Day | None = None
    index_age: Age | None = None
    index_visit: Count | None = None
    months: Months | None = None
    days: Annotated[int, Field(ge=1, le=36_500)] | None = None
    gap_days: Annotated[int, Field(ge=0)] = 0
    washout_months: Annotated[int, Field(ge=0, le=1200)] = 0
    min_age: Age | None = None
    max_age: Age | None = None
    test_from: Day | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if sum(rule is not None for rule in (self.index_date, self.index_age, self.index_visit)) != 1:
            raise ValueError("give one of index_date (--index-date), index_age and index_visit")
        if (self.months is None) == (self.days is None):
            raise ValueError("give one of months (--horizon-months) and days")
        if self.gap_days >= (self.days or 30 * (self.months or 0)):
            raise ValueError("gap_days must be shorter than the horizon")
        if self.test_from and self.index_date:
            raise ValueError("test_from needs index dates that differ: index on an age or a visit")
        return self


class Task(Strict):
    name: str = Field(pattern=r"^\w[\w .-]*$")
    description: str = ""
    design: Literal["next_visit", "fixed_horizon"] = "next_visit"
    outcome: Outcome
    removed_drugs: Drugs = []
    exclude_prior: CodeLists = {}
    never_control_drugs: Drugs = []
    min_visits: Count | dict[VisitUnit, Count] = 2
    min_code_count: Count = 20
    extra_tokens: ExtraTokens = []
    lab_bins: Annotated[int, Field(ge=2, le=20)] = 5
    matching: Literal["length", "paper", "none"] = "length"
    window_months: Months = 6
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    horizon: Horizon | None = None

    @model_validator(mode="before")
    @classmethod
    def _follow_the_design(cls, content: dict[str, Any]) -> dict[str, Any]:
        if content.get("horizon") is None:
            return content
        return {"design": "fixed_horizon", "matching": "none", "min_visits": 1} | content

    @model_validator(mode="after")
    def _fits_its_design(self) -> Self:
        if (self.design == "fixed_horizon") != (self.horizon is not None):
            raise ValueError("design is fixed_horizon exactly when there is a horizon")
        if self.horizon and self.matching != "none":
            raise ValueError("matching must be none: a fixed-horizon cohort keeps its natural prevalence")
        if self.horizon and self.outcome.long_stay_days:
            raise ValueError("outcome.long_stay_days cannot have a horizon")
        if not self.horizon and (self.outcome.death or self.outcome.readmission):
            raise ValueError("outcome.death and outcome.readmission need a horizon")
        return self

    def resolved(self, visit_unit: VisitUnit, maps_to_icd9: bool) -> "Task":
        """Settles what depends on the source."""
        min_visits = self.min_visits
        if isinstance(min_visits, dict):
            if visit_unit not in min_visits:
                raise UserError(f"The task's min_visits has no entry for this source's visits: {visit_unit}.")
            min_visits = min_visits[visit_unit]
        outcome: dict[str, object] = {"mapped_tokens": {}}
        if self.outcome.mapped_tokens and maps_to_icd9:
            outcome |= {"codes": self.outcome.mapped_tokens, "on_tokens": True}
        return self.model_copy(
            update={"min_visits": min_visits, "outcome": self.outcome.model_copy(update=outcome)}
        )


def load_task(
    task: str | Path, index_date: date | str | None = None, horizon_months: int | None = None, **options: Any
) -> Task:
    """A built-in task or a YAML file, with the options that are not None in place of its fields."""
    names = sorted(path.stem for path in BUILT_IN.glob("*.yaml"))
    path = BUILT_IN / f"{str(task).lower()}.yaml" if str(task).lower() in names else Path(task)
    if not path.is_file():
        raise UserError(f"There is no task {task}. Give a YAML file, or one of: {', '.join(names)}.")
    content: dict[str, Any] = {"name": re.sub(r"[^\w.-]", "_", path.stem)} | read_yaml(path)
    if index_date is not None or horizon_months is not None:
        content = _with_horizon(content, index_date, horizon_months)
    content |= {name: value for name, value in options.items() if value is not None}
    loaded = validated(Task, content, f"The task {task}")
    if loaded.outcome.confirmed_cases is None:
        return loaded
    confirmed = {"confirmed_cases": (path.parent / loaded.outcome.confirmed_cases).resolve()}
    return loaded.model_copy(update={"outcome": loaded.outcome.model_copy(update=confirmed)})


def _with_horizon(
    content: dict[str, Any], index_date: date | str | None, months: int | None
) -> dict[str, Any]:
    horizon = content.get("horizon")
    if not isinstance(horizon, dict):
        # A next-visit minimum counts future visits too, and would keep only the sickest here.
        horizon, content = {}, content | {"min_visits": 1, "matching": "none", "design": "fixed_horizon"}
    if index_date is not None:
        horizon |= {"index_date": index_date, "index_age": None, "index_visit": None}
    if months is not None:
        horizon |= {"months": months, "days": None}
    return content | {"horizon": horizon}
