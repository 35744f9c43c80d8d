"""Opens a cohort folder's files, checked against `schemas/cohort.json`."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ehrcommon.errors import UserError

FORMAT = json.loads(files("ehrcommon.schemas").joinpath("cohort.json").read_text(encoding="utf-8"))
FORMAT_VERSION: int = FORMAT["format_version"]
# Format 1 had one sample a patient, and split nobody by group.
_ADDED_IN_FORMAT_2 = {"sample": 0, "group": None}
SAMPLE_ORDER = [("patient_id", "ascending"), ("sample", "ascending")]


def _arrow_type(name: str) -> pa.DataType:
    if name.startswith("list<"):
        return pa.list_(_arrow_type(name[len("list<") : -1]))
    return pa.type_for_alias(name)


def schema(table: str) -> pa.Schema:
    """A type that ends in `?` may be null."""
    return pa.schema(
        pa.field(column, _arrow_type(kind.removesuffix("?")), nullable=kind.endswith("?"))
        for column, kind in (FORMAT["tables"] | FORMAT["optional_tables"])[table].items()
    )


def _is_same_type(found: pa.DataType, wanted: pa.DataType) -> bool:
    """Polars and pandas save lists and strings in their large forms, which mean the same."""
    if pa.types.is_list(wanted):
        is_list = pa.types.is_list(found) or pa.types.is_large_list(found)
        return is_list and _is_same_type(found.value_type, wanted.value_type)
    return found == wanted or (wanted == pa.string() and found in (pa.large_string(), pa.string_view()))


def implied_columns(cohort: Path, table: str) -> dict[str, int | None]:
    """The columns that an older or hand-made cohort does not store, with the value that every row has."""
    if table == "vocabulary":
        with suppress(OSError, pa.ArrowException):
            return (
                {} if "parents" in pq.read_schema(cohort / "vocabulary.parquet").names else {"parents": None}
            )
    is_older = table == "labelled" and read_manifest(cohort)["format_version"] == 1
    return _ADDED_IN_FORMAT_2 if is_older else {}


def column_problems(cohort: Path, table: str) -> list[str]:
    path = cohort / f"{table}.parquet"
    try:
        found = pq.read_schema(path)
    except (OSError, pa.ArrowException) as error:
        raise UserError(f"{path} is missing or damaged. Build the cohort again.") from error
    implied = implied_columns(cohort, table)
    return [
        f"{path.name} needs a column {field.name} of type {field.type}"
        for field in schema(table)
        if field.name not in implied
        and (field.name not in found.names or not _is_same_type(found.field(field.name).type, field.type))
    ]


def read_manifest(cohort: Path) -> dict[str, Any]:
    path = cohort / "manifest.json"
    if not path.is_file():
        raise UserError(f"{cohort} is not a cohort: it has no manifest.json. See ehrprep build-cohort.")
    try:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        is_newer = manifest["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged. Build the cohort again.") from error
    if is_newer:
        raise UserError(
            f"{cohort} has format version {manifest['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade ehrprep and toobert."
        )
    return manifest


def checked_path(cohort: Path, table: str) -> Path:
    if problems := column_problems(cohort, table):
        raise UserError(f"{cohort} does not follow the cohort format: {'; '.join(problems)}.")
    return cohort / f"{table}.parquet"


def read_table(
    cohort: Path, table: str, columns: Sequence[str] | None = None, patient_id: str | None = None
) -> pa.Table:
    """In today's format, whichever the cohort has. With `patient_id`, only that patient's rows."""
    wanted = pa.schema(field for field in schema(table) if columns is None or field.name in columns)
    return read_columns(checked_path(cohort, table), wanted, implied_columns(cohort, table), patient_id)


def read_columns(
    path: Path, wanted: pa.Schema, implied: Mapping[str, object], patient_id: str | None
) -> pa.Table:
    stored = [name for name in wanted.names if name not in implied]
    try:
        if patient_id is None:
            rows = pq.ParquetFile(path).read(columns=stored)
        else:
            rows = pq.read_table(path, columns=stored, filters=[("patient_id", "=", patient_id)])
        for field in (field for field in wanted if field.name in implied):
            rows = rows.append_column(field, pa.repeat(pa.scalar(implied[field.name], field.type), len(rows)))
        return rows.select(wanted.names).cast(wanted)
    except (OSError, KeyError, ValueError, pa.ArrowException) as error:
        raise UserError(f"{path} is damaged, or lacks required values. Run ehrprep validate.") from error
