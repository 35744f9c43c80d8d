"""What new patients' samples must share with the cohort that a model was trained on."""

import zlib
from datetime import date
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import polars as pl

from ehrcommon.cohort_format import read_table
from ehrcommon.errors import UserError
from ehrcommon.folders import scratch_folder
from ehrcommon.manifest import Manifest
from ehrcommon.tasks.horizon import INDEX_RULES, Horizon, IndexTable
from ehrcommon.tasks.task import Task
from ehrprep.cohort.plan import Trained
from ehrprep.ingest.events import Events
from ehrprep.options import Options


def _read(like: Path) -> tuple[Manifest, pl.DataFrame]:
    """From a cohort folder, or from the one file of an exported model."""
    if not like.is_file():
        return Manifest.read(like), pl.DataFrame(read_table(like, "vocabulary"))
    with scratch_folder() as folder:
        try:
            with ZipFile(like) as model:
                model.extractall(folder, ["manifest.json", "vocabulary.parquet"])
        except (BadZipFile, KeyError, zlib.error):
            raise UserError(f"{like} is damaged, or is not a model from toobert export.") from None
        return _read(folder)


def rules_of(
    like: Path, index_date: date | None, index_table: Path | None, covariates: list[Path], is_labelled: bool
) -> tuple[Task, Trained]:
    """The trained cohort's own tables are never read again: an id may be someone else in another source."""
    manifest, vocabulary = _read(like)
    task, horizon = manifest.task, manifest.task.horizon
    if len(covariates) != len(task.covariates):
        names = " and ".join(table.file.name for table in task.covariates)
        raise UserError(
            f"The trained cohort has covariates from {names}. Give the new patients' as --covariates."
            if names
            else "The trained cohort has no covariates."
        )
    if index_date and index_table:
        raise UserError("Give either --index-date or --index-table.")
    if is_labelled and task.outcome and task.outcome.confirmed_cases:
        raise UserError(
            "The trained cohort's outcome needs its own table of confirmed cases, so --labels cannot be used."
        )
    if is_labelled and (index_date or index_table) and not (horizon and not horizon.until):
        raise UserError("With --labels, this task picks its own index dates.")
    if index_date or index_table:
        rule = {
            "index_date": index_date,
            "index_table": index_table and _table(horizon, index_table),
        }
        unused = dict.fromkeys([*INDEX_RULES, "until"]) | {
            "index_at": "discharge",
            "clean_days": 0,
            "every": False,
        }
        unused["test_from"] = None
        horizon = (horizon or Horizon.model_construct()).model_copy(update=unused | rule)
    elif horizon and horizon.index_table:
        raise UserError(
            "The trained cohort took its index dates from a table. Give --index-table or --index-date."
        )
    tables = [
        table.model_copy(update={"file": file.resolve()})
        for table, file in zip(task.covariates, covariates, strict=True)
    ]
    changes = {"covariates": tables} | ({"horizon": horizon} if is_labelled else {})
    return task.model_copy(update=changes), Trained(manifest, vocabulary, horizon, is_labelled)


def _table(horizon: Horizon | None, file: Path) -> IndexTable:
    """It has the columns of the trained cohort's table, if that had one."""
    columns = horizon.index_table.columns if horizon and horizon.index_table else {}
    return IndexTable(file=file.resolve(), columns=columns)


def require_drug_tables(trained: Trained, options: Options, events: Events) -> None:
    """Without them, the same prescriptions would give the model other tokens than it learned from."""
    has_products = any(entry["name"] == "drugs_unmapped" for entry in events.summary["measurements"])
    tables_read = {file.table for file in trained.manifest.inputs}
    for name, option in (("drug map", "--drug-map"), ("NDC directory", "--ndc-directory")):
        if has_products and name in tables_read and name not in options.lookups:
            raise UserError(f"The trained cohort was built with {option}. Give it here too.")
