"""The only step that knows where data came from: each kind of source, as people, stays and records."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ehrcommon.errors import UserError
from ehrcommon.tasks.values import ExtraToken
from ehrprep.reading.formats import READABLE, table_name
from ehrprep.sources import meds, mimic3, mimic4, omop, people, plain, registers
from ehrprep.sources.files import data_files, folder_names, ignored_by, matching, unnumbered
from ehrprep.sources.layout import Source, as_list
from ehrprep.sources.passed_over import passed_over
from ehrprep.sources.settings import FILE_NAME, Kind, Settings, read_settings

_DESCRIBE = {
    "mimic3": mimic3.describe,
    "mimic4": mimic4.describe,
    "registers": registers.describe,
    "omop": omop.describe,
    "meds": meds.describe,
}


def find_source(
    path: Path,
    extra_tokens: Sequence[ExtraToken] = (),
    searched: Sequence[ExtraToken] = (),
    listed: Mapping[str, Sequence[str]] | None = None,
    seeks_moved_diagnoses: bool = False,
) -> Source:
    """`path` is a folder of tables, or the YAML file that describes one."""
    is_settings = path.is_file() and path.suffix.lower() in (".yaml", ".yml")
    if path.is_file() and not is_settings:
        raise UserError(f"--source takes a folder, or a {FILE_NAME} that describes {path.name}.")
    folder = path.parent if is_settings else path
    settings = read_settings(path if is_settings else path / FILE_NAME)
    found = data_files(folder)
    left_out = ignored_by(settings.ignore, folder, found)
    files = [file for file in found if file not in left_out and table_name(file)]
    unsupported = [file for file in found if file not in left_out and not table_name(file)]
    lists_files = settings.events or settings.tables or registers.are_listed(settings)
    if not files and not lists_files:
        if unsupported:
            raise UserError(
                f"{unsupported[0]} is in a format that is not read. Save or unpack it as {READABLE}."
            )
        raise UserError(
            f"There is no data in {path}. Point --source at your tables, or make simulated ones with\n"
            "  ehrprep simulate mdc\n  ehrprep simulate mimic4"
        )
    kind = settings.kind or _kind(folder, files, settings)
    source = Source(
        kind, folder, settings, files, extra_tokens, searched, seeks_moved_diagnoses=seeks_moved_diagnoses
    )
    if listed and source.traits.keeps_listed_events:
        source.listed = listed
    source.unsupported, source.left_out = unsupported, left_out
    people.describe(source)
    plain.describe(source)
    if kind != "table":
        _DESCRIBE[kind](source)
    if settings.visits:
        source.visit_unit = "stay" if settings.visits == "stays" else "window"
    source.problems += [*_unmet_wishes(source), *passed_over(source)]
    return source


def _unmet_wishes(source: Source) -> Iterator[str]:
    if lacking := [kind for kind in source.extra_tokens if kind not in source.traits.extra_tokens]:
        yield (
            f"{source.folder} is a source of the kind {source.kind}, which cannot give tokens of "
            f"{' or '.join(lacking)}. Change --extra-tokens, or the task's extra_tokens."
        )
    if unknown := source.settings.tables.keys() - source.table_names:
        known = f" It has {', '.join(sorted(source.table_names))}." * bool(source.table_names)
        yield f"{FILE_NAME}: a source of the kind {source.kind} has no table {min(unknown)}.{known}"


def _kind(folder: Path, files: list[Path], settings: Settings) -> Kind:
    """The user's own tables say nothing about it, whatever they are called."""
    own = [*as_list(settings.events), *as_list(settings.people), settings.emigration]
    listed = {file for table in own for pattern in table.files for file in matching(pattern, folder, files)}
    files = [file for file in files if file not in listed]
    # A MEDS pipeline leaves its stages, which are named after the tables it read, beside its result.
    data_sets = meds.data_sets(files)
    files = [file for file in files if data_sets.isdisjoint(file.parents)]
    names = {*settings.tables, *map(unnumbered, files)}
    names.update(name for file in files for name in folder_names(file.relative_to(folder)))
    # One stray name must not turn a source of plain tables into another.
    has = names.issuperset if settings.events else names.intersection
    if has({"admissions", "diagnoses_icd"}):
        return "mimic3" if mimic3.is_among(folder, files, settings) else "mimic4"
    if has({"condition_occurrence", "person" if settings.events else "visit_occurrence"}):
        return "omop"
    if "data" in settings.tables or data_sets:
        return "meds"
    return "table" if settings.events and not registers.are_among(files, settings) else "registers"
