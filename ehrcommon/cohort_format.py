"""Opens a cohort folder's files, checked against `schemas/cohort.json`."""

import json
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ehrcommon.errors import UserError

FORMAT = json.loads(files("ehrcommon.schemas").joinpath("cohort.json").read_text(encoding="utf-8"))
FORMAT_VERSION: int = FORMAT["format_version"]


def _arrow_type(name: str) -> pa.DataType:
    if name.startswith("list<"):
        return pa.list_(_arrow_type(name[len("list<") : -1]))
    return pa.type_for_alias(name)


def schema(table: str) -> pa.Schema:
    """A type that ends in `?` may be null."""
    return pa.schema(
        pa.field(column, _arrow_type(kind.removesuffix("?")), nullable=kind.endswith("?"))
        for column, kind in FORMAT["tables"][table].items()
    )


def _is_same_type(found: pa.DataType, wanted: pa.DataType) -> bool:
    """Polars and pandas save lists and strings in their large forms, which mean the same."""
    if pa.types.is_list(wanted):
        is_list = pa.types.is_list(found) or pa.types.is_large_list(found)
        return is_list and _is_same_type(found.value_type, wanted.value_type)
    return found == wanted or (wanted == pa.string() and found in (pa.large_string(), pa.string_view()))


def column_problems(cohort: Path, table: str) -> list[str]:
    path = cohort / f"{table}.parquet"
    try:
        found = pq.read_schema(path)
    except (OSError, pa.ArrowException) as error:
        raise UserError(f"{path} is missing or damaged. Build the cohort again.") from error
    return [
        f"{path.name} needs a column {field.name} of type {field.type}"
        for field in schema(table)
        if field.name not in found.names or not _is_same_type(found.field(field.name).type, field.type)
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


def read_table(cohort: Path, table: str, columns: Sequence[str] | None = None) -> pa.Table:
    path = checked_path(cohort, table)
    wanted = pa.schema(field for field in schema(table) if columns is None or field.name in columns)
    try:
        return pq.ParquetFile(path).read(columns=wanted.names).cast(wanted)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise UserError(f"{path} is damaged, or lacks required values. Run ehrprep validate.") from error
