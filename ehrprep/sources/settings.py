"""`source.yaml`: what a user says about a source that its files do not."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from ehrcommon.tasks.values import Day, Strict
from ehrprep.reading.dates import DateOrder
from ehrprep.reading.yaml_files import read_yaml, validated

FILE_NAME = "source.yaml"
Kind = Literal["mimic3", "mimic4", "registers", "omop", "meds", "table"]
DROPPABLE_SHARE = 0.3


def _usable(names: list[str]) -> list[str]:
    if not all(name.strip() and "\0" not in name for name in names):
        raise ValueError("A name is empty. Write the name of a file or column, or leave the line out.")
    return names


Names = Annotated[
    list[str],
    BeforeValidator(lambda names: [names or ""] if isinstance(names, str | None) else names),
    AfterValidator(_usable),
]
Share = Annotated[float, Field(ge=0, le=1)]
FollowUpEnd = Literal["complete", "last_record"] | Day | dict[str, Day]


class TableSettings(Strict):
    files: Names = []
    columns: dict[str, Names] = {}


class PlainTableSettings(TableSettings):
    system: str | None = None
    systems: dict[str, str] = {}


class Settings(Strict):
    kind: Kind | None = None
    visits: Literal["stays", "windows"] | None = None
    follow_up_start: Day | dict[str, Day] | None = None
    follow_up_end: FollowUpEnd | None = None
    date_order: DateOrder | None = None
    day_numbers_from: Day | None = None
    max_unreadable_share: Share = 0.02
    max_dropped_share: dict[str, Share] = {}
    similar_ids_differ: bool = False
    map_icd10_to_icd9: bool | None = None
    icd_version: Literal["9", "10"] | None = None
    # OMOP's visit concepts that are stays, in place of those that the hierarchy and the built-in list give.
    inpatient_visits: list[Annotated[int, Field(ge=0, lt=2**63)]] | None = None
    icd10_from_year: int | None = Field(default=None, ge=1988, le=2100)
    external_causes: bool = False
    ignore: Names = []
    # The files of MIMIC's, OMOP's and MEDS's tables, where their names do not show them.
    tables: dict[str, Names] = {}

    inpatient: TableSettings = TableSettings()
    outpatient: TableSettings = TableSettings()
    drugs: TableSettings = TableSettings()
    deaths: TableSettings = TableSettings()
    people: TableSettings | list[TableSettings] = []
    emigration: TableSettings = TableSettings()
    events: PlainTableSettings | list[PlainTableSettings] = []

    def droppable_share(self, table: str) -> float:
        return self.max_dropped_share.get(table, DROPPABLE_SHARE)


def read_settings(path: Path) -> Settings:
    return validated(Settings, read_yaml(path), path) if path.is_file() else Settings()
