"""The parts of `manifest.json` that validation and the report read."""

from pathlib import Path
from typing import Literal, Self

from pydantic import AliasChoices, BaseModel, Field, NonNegativeInt, ValidationError, model_validator

from ehrcommon.cohort_format import read_manifest
from ehrcommon.errors import invalid_fields
from ehrprep.task import Task


class Source(BaseModel):
    kind: str
    visit_unit: Literal["stay", "window"]
    dates_shifted: bool
    simulated: bool
    icd_mapping: str | None = None


class InputFile(BaseModel):
    table: str


class Step(BaseModel):
    rule: str
    description: str
    removed: NonNegativeInt
    remaining: NonNegativeInt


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
    # A field cannot be called `register`: every model class has a method of that name.
    source_register: str = Field(alias="register")
    year: int
    rows: NonNegativeInt


class LeftOut(BaseModel):
    name: str | None = Field(validation_alias=AliasChoices("name", "code"))
    rows: NonNegativeInt = Field(validation_alias=AliasChoices("rows", "count"))
    patients: NonNegativeInt


class LabEdge(BaseModel):
    item: int
    unit: str
    bin: int
    lowest: float | None


class Manifest(BaseModel):
    task: Task
    purpose: Literal["training", "scoring"]
    source: Source
    attrition: list[Step] = Field(min_length=1)
    rows: list[TableRows]
    measurements: dict[str, Measurement]
    records_by_year: list[YearRows]
    unmapped_drugs: list[LeftOut]
    unmapped_codes: list[LeftOut]
    rare_tokens: list[LeftOut]
    inputs: list[InputFile] = []
    last_visits: int | None = None
    lab_edges: list[LabEdge] = []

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

    @property
    def is_scoring(self) -> bool:
        return self.purpose == "scoring"

    @property
    def is_fixed_horizon(self) -> bool:
        return self.task.design == "fixed_horizon"

    def rows_by_register(self) -> dict[str, dict[int, int]]:
        registers: dict[str, dict[int, int]] = {}
        for entry in sorted(self.records_by_year, key=lambda entry: (entry.source_register, entry.year)):
            years = registers.setdefault(entry.source_register, {})
            years[entry.year] = years.get(entry.year, 0) + entry.rows
        return registers
