"""How a source's tables are described: which columns they need, and what their rows become."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import Literal, TypeVar

import polars as pl

from ehrcommon.errors import UserError
from ehrcommon.tasks.values import ExtraToken, VisitUnit
from ehrprep.reading.formats import READABLE, may_be_a_note, table_name
from ehrprep.reading.tables import Table, open_table
from ehrprep.sources.columns import Field, expected_columns, match_columns, stated_columns
from ehrprep.sources.files import editions, matching, unnumbered, without_copies
from ehrprep.sources.omop_vocabulary import Vocabulary
from ehrprep.sources.settings import FILE_NAME, Kind, Settings, TableSettings
from ehrprep.sources.traits import TRAITS, Traits

Item = TypeVar("Item")
# A later discharge is a placeholder or a mistyped year.
LONGEST_STAY = timedelta(days=5 * 365 + 2)
OWN_TABLE = "events"


@dataclass(frozen=True)
class People:
    """Any of: sex, birth_date, age with aged_on, death_date, observed_from, observed_until."""

    rows: pl.DataFrame


@dataclass(frozen=True)
class Stays:
    """stay_key, admitted, discharged, and either inpatient or OMOP's visit_concept."""

    rows: pl.DataFrame


@dataclass(frozen=True)
class Records:
    """One code a row as `text`, with its stay_key or moment or both. `sql/codes/` reads the spelling.

    A diagnosis is secondary unless its row `is_main`. A row may also have OMOP's `concept_id` and
    `source_concept_id`, lines of `SYSTEM/code` that it `answers_to` in a task's lists, and one such line as
    the `fallback` that it becomes if its text gives no code.
    """

    rows: pl.DataFrame
    notation: Literal[
        "ICD", "ICD or free text", "register", "ATC", "product", "ICD procedure", "operation", "as written"
    ]
    role: Literal["secondary", "drug", "procedure", "lab", "cause_of_death", "confirmed"]
    column: str
    # They give no tokens, and are known from their own moment, even in a stay.
    is_for_lists: bool = False


@dataclass(frozen=True)
class Results:
    """Numeric results: the item as `text`, value, the specimen's moment, and when it was `stored`.

    Optional are unit, stay_key and the item's system as `version`, which is otherwise LAB.
    """

    rows: pl.DataFrame
    column: str


@dataclass(frozen=True)
class Counted:
    """Rows that end here."""

    reason: str
    # The number of each one's input.
    inputs: pl.Series
    kept: bool = False
    fault: bool = False


def counted(
    reason: str, rows: pl.DataFrame, where: pl.Expr, kept: bool = False, fault: bool = False
) -> Counted:
    return Counted(reason, rows.select(pl.col("input").filter(where)).to_series(), kept, fault)


Part = People | Stays | Records | Results | Counted


@dataclass(frozen=True)
class Layout:
    name: str
    fields: Mapping[str, Field]
    # Small files come in one batch, so every part keeps the column `input`, which numbers each row's file.
    parts: Callable[[pl.DataFrame, "Input"], Iterator[Part]]
    # Each row becomes one record or is counted, so the records' fates are the rows' fates.
    rows_are_records: bool = False
    # Reasons for which this table's rows are left out on purpose, besides those in `ingest/losses.py`.
    leaves_out: tuple[str, ...] = ()
    # Databases of a fixed schema are exported with their empty tables.
    may_be_empty: bool = False
    # It is read first, and other tables' rows of any other patient are dropped.
    lists_everyone: bool = False
    # A list of ICD codes is refused if many of its diagnoses have none.
    holds_diagnoses: bool = False
    # Only some tasks read it, so it must decide nothing about the source as a whole.
    is_on_request: bool = False


@dataclass(frozen=True)
class Input:
    layout: Layout
    table: Table
    columns: dict[str, list[str]]
    settings: Settings
    # The table that this file is a part of. Its files cover one period together.
    name: str

    def is_like(self, other: "Input") -> bool:
        """Their rows can be turned into parts together."""
        return (self.layout, self.columns, self.name) == (other.layout, other.columns, other.name)

    def named(self, *fields: str) -> str:
        names = [name for field in fields for name in self.columns[field]]
        return ", ".join(names) if len(names) < 4 else f"{names[0]} to {names[-1]}"


@dataclass(frozen=True)
class Sought:
    """A table that was looked for: the names that its files go by, and the files that were found."""

    layout: Layout
    names: set[str]
    paths: list[Path]
    # Where source.yaml lists its files.
    setting: str
    listed: TableSettings | None = None


@dataclass
class Source:
    kind: Kind
    folder: Path
    settings: Settings
    files: list[Path]
    extra_tokens: Sequence[ExtraToken] = ()
    # Optional tables that a task's phenotypes search, whether or not they give tokens.
    searched: Sequence[ExtraToken] = ()
    # The task's codes by system, for a source whose other events are kept only if they are listed.
    listed: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The task lists diagnoses that OMOP files under procedures or measurements.
    seeks_moved_diagnoses: bool = False
    visit_unit: VisitUnit = "stay"
    inputs: list[Input] = field(default_factory=list)
    # Files that are read to interpret the inputs.
    lookups: list[Path] = field(default_factory=list)
    # What the source's own dictionaries call its codes: system, code and description.
    descriptions: list[pl.DataFrame] = field(default_factory=list)
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    problems: list[str] = field(default_factory=list)
    # Files of data in formats that are not read, and files that `problems` already names.
    unsupported: list[Path] = field(default_factory=list)
    refused: list[Path] = field(default_factory=list)
    # Files that source.yaml says to leave out, and the stages of a MEDS pipeline.
    left_out: set[Path] = field(default_factory=set)
    sought: list[Sought] = field(default_factory=list)
    # What `tables` in source.yaml may name.
    table_names: set[str] = field(default_factory=set)

    @property
    def traits(self) -> Traits:
        traits = TRAITS[self.kind]
        has_values = any(item.layout.name == OWN_TABLE and item.columns["value"] for item in self.inputs)
        if has_values and "labs" not in traits.extra_tokens:
            return replace(traits, extra_tokens=(*traits.extra_tokens, "labs"), values_give_tokens=True)
        return traits

    @property
    def has_own_table(self) -> bool:
        return any(item.layout.name == OWN_TABLE for item in self.inputs)

    @property
    def counts_days_from_entry(self) -> bool:
        """With an age at entry and no date of it, everyone enters on day zero, so years mean nothing."""
        return self.settings.day_numbers_from is not None and any(
            item.columns["age"] and not item.columns["enrolled"]
            for item in self.inputs
            if "enrolled" in item.columns
        )

    def links_by_time(self, item: Input) -> bool:
        """A user's own table cannot name the source's stays, and outside them its codes give no tokens."""
        is_beside_stays = item.layout.name == OWN_TABLE and self.kind != "table" and self.visit_unit == "stay"
        return is_beside_stays or TRAITS[self.kind].days_are_visits

    def reads(self, kind: ExtraToken) -> bool:
        return kind in self.extra_tokens or kind in self.searched

    def gives_tokens(self, role: str) -> bool:
        if role == "lab":
            return "labs" in self.extra_tokens or self.traits.values_give_tokens
        return "procedures" in self.extra_tokens if role == "procedure" else role in ("secondary", "drug")

    @property
    def keeps_every_value(self) -> bool:
        """Tokens need only the last result of a stay, and a phenotype needs them all."""
        return "labs" in self.searched or self.traits.values_give_tokens

    @property
    def ignored(self) -> list[Path]:
        used = {item.table.path for item in self.inputs} | {*self.lookups}
        return [path for path in self.files if path not in used]

    def name_of(self, path: Path) -> str:
        return (path.relative_to(self.folder) if path.is_relative_to(self.folder) else path).as_posix()

    def add(
        self, layout: Layout, path: Path, overrides: TableSettings | None = None, name: str | None = None
    ) -> None:
        """Matches a file's columns. What is wrong is noted, so that the user hears of it all at once."""
        try:
            self.inputs.append(self.matched(layout, self.opened(layout, path, overrides), overrides, name))
        except UserError as error:
            self.problems.append(str(error))
            self.refused.append(path)

    def add_named(self, layout: Layout, required: bool = False) -> None:
        """A table that is not required may also be empty."""
        layout = replace(layout, may_be_empty=layout.may_be_empty or not required)
        self.add_parts(
            layout, self.named_files(layout.name, required), {layout.name}, f"tables.{layout.name}"
        )

    def add_parts(
        self,
        layout: Layout,
        paths: list[Path],
        names: set[str],
        setting: str,
        listed: TableSettings | None = None,
        name: str | None = None,
    ) -> None:
        """Adds one table's files. Others with a name near `names` will not be passed over quietly."""
        if not all(map(may_be_a_note, paths)):
            stated = {self.folder / file for file in (listed.files if listed else ())}
            paths = [path for path in paths if path in stated or not self._is_note(layout, path, listed)]
        self.sought.append(Sought(layout, names, paths, setting, listed))
        for path in paths:
            self.add(layout, path, listed, name)

    def _is_note(self, layout: Layout, path: Path, listed: TableSettings | None) -> bool:
        """A README or a code book among a table's parts."""
        if not may_be_a_note(path) or unnumbered(path) != table_name(path):
            return False
        try:
            return (
                len(expected_columns(layout.fields, listed) & {*self.opened(layout, path, listed).columns})
                < 2
            )
        except UserError:
            return False

    def named_files(self, name: str, required: bool = False) -> list[Path]:
        """The table of that name: the files that source.yaml lists, or one, or numbered ones, or a folder."""
        self.table_names.add(name)
        if name in self.settings.tables:
            return self.listed_files(TableSettings(files=self.settings.tables[name]))
        found = sorted(
            editions(name, self.folder, self.files), key=lambda each: all(map(may_be_a_note, each))
        )
        whole = [paths[0] for paths in found if table_name(paths[0]) == name and not may_be_a_note(paths[0])]
        if len(whole) > 1:
            both = " and ".join(map(self.name_of, whole))
            self.problems.append(
                f"{self.folder} holds {both}. Point --source at one release, or list the others under "
                f"`ignore` in {FILE_NAME}."
            )
            self.refused += whole
        elif required and not found:
            self.problems.append(
                f"{self.folder} has no {name} table in {READABLE}. If its files have other names, give them "
                f"in {FILE_NAME} as tables.{name}."
            )
        return self._readable(without_copies(found[0])) if found else []

    def listed_files(self, listed: TableSettings) -> list[Path]:
        paths = []
        for pattern in listed.files:
            found = matching(pattern, self.folder, [*self.files, *self.unsupported])
            if not found:
                self.problems.append(f"{FILE_NAME} names {pattern}, and {self.folder} has no such file.")
            paths += [path for path in found if path not in self.left_out or path == self.folder / pattern]
        return self._readable(
            list(dict.fromkeys(paths)), stated={self.folder / file for file in listed.files}
        )

    def _readable(self, paths: list[Path], stated: Collection[Path] = ()) -> list[Path]:
        """A file that is named in full is read as text, whatever its extension."""
        if others := [path for path in paths if not table_name(path) and path not in stated]:
            self.problems.append(
                f"{others[0]} is in a format that is not read. Save or unpack it as {READABLE}, or list it "
                f"under `ignore` in {FILE_NAME}."
            )
            self.refused += others
        folders = {folder for path in paths for folder in path.parents}
        for folder in sorted(folder for folder in folders if (folder / "_delta_log").is_dir()):
            self.problems.append(
                f"{folder} is a Delta table, whose files also hold deleted and replaced rows. "
                "Export it as plain Parquet."
            )
        return [path for path in paths if path not in others]

    def add_listed(self, layout: Layout, listed: TableSettings, name: str | None = None) -> None:
        if listed.columns and not listed.files:
            self.problems.append(f"{FILE_NAME}: {layout.name} needs `files`.")
        paths = self.listed_files(listed)
        names = {unnumbered(path) for path in paths} - {""}
        self.add_parts(layout, paths, names, f"{layout.name}.files", listed, name)

    def opened(self, layout: Layout, path: Path, listed: TableSettings | None) -> Table:
        if unknown := stated_columns(listed).keys() - layout.fields.keys():
            raise UserError(
                f"{FILE_NAME}: {layout.name}.columns has no entry {min(unknown)}. "
                f"It takes {', '.join(layout.fields)}."
            )
        return open_table(path, expected_columns(layout.fields, listed))

    def matched(
        self, layout: Layout, table: Table, listed: TableSettings | None, name: str | None = None
    ) -> Input:
        columns = match_columns(layout.name, layout.fields, table, listed)
        return Input(layout, table, columns, self.settings, name or layout.name)


def as_list(entries: Item | list[Item]) -> list[Item]:
    return entries if isinstance(entries, list) else [entries]
