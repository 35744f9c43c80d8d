"""`manifest.json`: what a cohort was made from, and what was counted on the way."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    ValidationError,
    model_validator,
)

from ehrcommon.cohort_format import FORMAT_VERSION, read_manifest
from ehrcommon.errors import invalid_fields
from ehrcommon.tasks.task import Task
from ehrcommon.tasks.values import VisitUnit

IcdMapping = Literal["icd10_to_icd9", "icd9_to_icd10"]
# What ends follow-up: the source's tables, the patient's own last record, or nothing short of the horizon.
FollowUp = Literal["source", "last_record", "complete"]
_MAPPINGS_OF_FORMAT_1 = {
    "ICD-10-CM to ICD-9-CM (CMS GEMs)": "icd10_to_icd9",
    "ICD-9 to ICD-10 (user's map)": "icd9_to_icd10",
}


class Period(BaseModel):
    """The time that one kind of record in one table covers."""

    table: str
    kind: str
    starts: date
    ends: date
    records: NonNegativeInt
    is_stated: bool = False
    shows_outcome: bool = False


class Source(BaseModel):
    kind: str
    visit_unit: VisitUnit
    dates_shifted: bool
    simulated: bool
    icd_mapping: Annotated[
        IcdMapping | None, BeforeValidator(lambda name: _MAPPINGS_OF_FORMAT_1.get(name, name))
    ] = None
    follow_up: FollowUp | None = None
    follow_up_end: date | None = None
    has_deaths: bool | None = None
    periods: list[Period] = []


class Split(BaseModel):
    seed: int = 0
    test_from: date | None = None
    by: str | None = None


class InputFile(BaseModel):
    table: str
    file: str
    bytes: int
    sha256: str


class Step(BaseModel):
    """`removed` and `remaining` count patients, each of whom leaves with their last sample."""

    rule: str
    description: str
    removed: NonNegativeInt
    remaining: NonNegativeInt
    samples_removed: NonNegativeInt | None = None
    samples_remaining: NonNegativeInt | None = None
    patients_affected: NonNegativeInt | None = None


def has_several_samples(attrition: list[Step]) -> bool:
    """Whether some patient had more than one sample before any was removed."""
    return any(
        (step.samples_remaining or 0) > step.remaining or (step.samples_removed or 0) > step.removed
        for step in attrition
    )


class Fate(BaseModel):
    reason: str
    kept: bool
    fault: bool = False
    rows: NonNegativeInt


class TableRows(BaseModel):
    table: str
    read: NonNegativeInt
    fates: list[Fate]

    @property
    def kept(self) -> int:
        return sum(fate.rows for fate in self.fates if fate.kept)

    @property
    def faulty(self) -> int:
        return sum(fate.rows for fate in self.fates if fate.fault)


class Measurement(BaseModel):
    numerator: NonNegativeInt
    denominator: NonNegativeInt


class YearRows(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True)
    # A field cannot be called `register`: every model class has a method of that name.
    source_register: str = Field(alias="register")
    year: int
    rows: NonNegativeInt


class UnmappedDrug(BaseModel):
    name: str | None
    rows: NonNegativeInt
    patients: NonNegativeInt


class UnmappedCode(BaseModel):
    code: str
    rows: NonNegativeInt
    patients: NonNegativeInt


class RareToken(BaseModel):
    code: str
    count: NonNegativeInt
    patients: NonNegativeInt


class ListedCode(BaseModel):
    listed_in: str
    system: str
    code: str
    is_excepted: bool
    patients: NonNegativeInt


class LabEdge(BaseModel):
    item: int | str
    unit: str
    bin: int
    lowest: float | None


class Covariate(BaseModel):
    name: str
    kind: Literal["number", "category"]


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    made_by: str = ""
    purpose: Literal["training", "validation", "scoring"]
    task: Task
    split: Split = Split()
    last_visits: int | None = None
    source: Source
    inputs: list[InputFile] = []
    attrition: list[Step] = Field(min_length=1)
    rows: list[TableRows]
    measurements: dict[str, Measurement]
    records_by_year: list[YearRows]
    unmapped_drugs: list[UnmappedDrug]
    unmapped_codes: list[UnmappedCode]
    rare_tokens: list[RareToken]
    lab_edges: list[LabEdge] = []
    phenotypes: dict[str, NonNegativeInt] = {}
    listed_codes: list[ListedCode] = []
    covariates: list[Covariate] = []
    described: list[str] = []
    checks: list[dict[str, Any]] = []

    @model_validator(mode="after")
    def _has_its_edges(self) -> Self:
        if "labs" in self.task.extra_tokens and not self.lab_edges:
            raise ValueError("the task has labs, and lab_edges is empty or missing")
        return self

    @classmethod
    def read(cls, cohort: Path) -> "Manifest":
        try:
            return cls.model_validate(read_manifest(cohort))
        except ValidationError as error:
            raise invalid_fields(cohort / "manifest.json", error) from error

    def write(self, cohort: Path) -> None:
        (cohort / "manifest.json").write_text(self.model_dump_json(indent=1), encoding="utf-8")

    @property
    def is_scoring(self) -> bool:
        return self.purpose == "scoring"

    @property
    def is_like_another(self) -> bool:
        """Whether it has a trained cohort's vocabulary, and only test patients."""
        return self.purpose != "training"

    @property
    def is_fixed_horizon(self) -> bool:
        return self.task.design == "fixed_horizon"

    @property
    def uses_hindsight(self) -> bool:
        """Whether controls never get the outcome, as in every next-visit cohort of format 1."""
        is_papers = self.task.matching == "paper" or self.format_version == 1
        return is_papers and not self.is_fixed_horizon and not self.is_scoring

    @property
    def censors_at_last_record(self) -> bool:
        """Format 1 did not say so, and did it wherever a MEDS source had no end."""
        if self.format_version == 1:
            return self.is_fixed_horizon and self.source.kind == "meds" and not self.source.follow_up_end
        return self.source.follow_up == "last_record"

    @property
    def has_several_samples(self) -> bool:
        return has_several_samples(self.attrition)

    def rows_by_register(self) -> dict[str, dict[int, int]]:
        registers: dict[str, dict[int, int]] = {}
        for entry in sorted(self.records_by_year, key=lambda entry: (entry.source_register, entry.year)):
            years = registers.setdefault(entry.source_register, {})
            years[entry.year] = years.get(entry.year, 0) + entry.rows
        return registers
