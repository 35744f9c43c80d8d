"""A source's stored tables, without the cohort that a build would make of them."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import dedent

import polars as pl

from ehrcommon.errors import UserError
from ehrprep.database import connect
from ehrprep.ingest.events import ingest, stage
from ehrprep.ingest.ledger import Ledger
from ehrprep.ingest.parsing import Parser
from ehrprep.resources import working_bytes
from ehrprep.sources import find_source
from tests.ehrprep.pipeline.building import write_csv


def describe(folder, settings):
    (folder / "source.yaml").write_text(dedent(settings), encoding="utf-8")
    return folder


def write_events(path, ids=(1, 2), code="I10", header="patient_id date code"):
    return write_csv(path, header, [[patient, "2010-01-01", code] for patient in ids])


def problems(folder):
    return "\n".join(find_source(folder).problems)


def _source(folder):
    source = find_source(folder)
    if source.problems:
        raise UserError("\n".join(source.problems))
    return source


def parsed(folder, table):
    """The typed rows of all of that table's files."""
    ledger = Ledger(source := _source(folder))
    numbers = [number for number, item in enumerate(source.inputs) if item.layout.name == table]
    rows = pl.concat(batch for number in numbers for batch in Parser(number, ledger).batches())
    ledger.refuse_misleading()
    return rows


def staged(folder):
    with TemporaryDirectory() as scratch:
        return stage(_source(folder), Path(scratch), lambda _: None).ledger


@dataclass
class Ingested:
    patients: pl.DataFrame
    stays: pl.DataFrame
    contacts: pl.DataFrame
    measurements: pl.DataFrame
    summary: dict

    def of_patients(self, column):
        return {patient: value and str(value) for patient, value in self.patients["patient", column].rows()}

    def measured(self, name):
        return next(each["numerator"] for each in self.summary["measurements"] if each["name"] == name)


def ingested(folder):
    with TemporaryDirectory() as scratch, connect(Path(scratch, "source")) as connection:
        staging = stage(_source(folder), Path(scratch), lambda _: None)
        events = ingest(connection, staging, working_bytes(None), None, None, lambda _: None)
        tables = ("patients", "stays", "contacts", "measurements")
        return Ingested(*(pl.read_parquet(events.path(table, 0)) for table in tables), events.summary)
