"""A cohort as a MEDS data set: data, labels, splits and metadata."""

import json
from importlib.metadata import version
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from ehrcommon.agreed import END_OF_DAY
from ehrcommon.cohort_format import read_manifest, read_table
from ehrcommon.errors import UserError
from ehrcommon.folders import replacing_folder
from ehrprep.reading.dates import MOMENT

MEDS_VERSION = "0.4.1"
SUBJECTS_IN_SHARD = 50_000
_SPLITS = {"pretrain": "train", "finetune": "tuning", "test": "held_out"}


def export_meds(cohort: Path, out: Path, whole_records: bool = False) -> None:
    """A patient in the task is given by their history: the whole record holds the drugs that it removed."""
    manifest = read_manifest(cohort)
    labelled, records = (_subjects(cohort, table) for table in ("labelled", "trajectories"))
    if not whole_records:
        others = records.join(labelled, on="subject_id", how="anti")
        records = pl.concat([labelled.select(records.columns), others])
    codes = pl.DataFrame(read_table(cohort, "vocabulary")).select(
        "code", "description", parent_codes=pl.lit(None, pl.List(pl.String))
    )
    extra_codes = pl.DataFrame({"code": ["MEDS_BIRTH", "GENDER//F", "GENDER//M"]})
    # MEDS has no label for a censored patient.
    labels = labelled.drop_nulls("label").select(
        "subject_id",
        prediction_time=pl.col("index_date").cast(MOMENT) + END_OF_DAY,
        boolean_value=pl.col("label") == 1,
    )
    dataset = {
        "dataset_name": manifest["task"]["name"],
        "etl_name": "ehrprep",
        "etl_version": version("ehrprep"),
        "meds_version": MEDS_VERSION,
    }
    with replacing_folder(out, "MEDS") as folder:
        for (split,), subjects in records.sort("subject_id").partition_by("split", as_dict=True).items():
            for number, shard in enumerate(subjects.iter_slices(SUBJECTS_IN_SHARD)):
                _write(_events(shard), folder / "data" / str(split) / f"{number}.parquet")
        _write(labels.sort("subject_id"), folder / "labels" / f"{manifest['task']['name']}.parquet")
        _write(
            records.select("subject_id", "split").sort("subject_id"),
            folder / "metadata" / "subject_splits.parquet",
        )
        _write(pl.concat([codes, extra_codes], how="diagonal"), folder / "metadata" / "codes.parquet")
        (folder / "metadata" / "dataset.json").write_text(json.dumps(dataset, indent=2), encoding="utf-8")


def _subjects(cohort: Path, table: str) -> pl.DataFrame:
    rows = pl.DataFrame(read_table(cohort, table)).with_columns(
        pl.col("split").replace_strict(_SPLITS), subject_id=pl.col("patient_id").cast(pl.Int64, strict=False)
    )
    if not rows["subject_id"].cast(pl.String).eq_missing(rows["patient_id"]).all():
        raise UserError(
            f"MEDS needs ids that are whole numbers with no leading zeros, and {cohort} has others."
        )
    return rows


def _events(subjects: pl.DataFrame) -> pl.DataFrame:
    first_day = pl.col("visit_dates").list.first()
    age_in_days = (pl.col("visit_ages").list.first() * 365.25).round().cast(pl.Int64)
    birth = (first_day - pl.duration(days=age_in_days)).cast(MOMENT)
    visits = subjects.select("subject_id", time="visit_dates", code="visit_codes").explode("time", "code")
    events = [
        subjects.select("subject_id", time=pl.lit(None, MOMENT), code="GENDER//" + pl.col("sex")).drop_nulls(
            "code"
        ),
        subjects.select("subject_id", time=birth, code=pl.lit("MEDS_BIRTH")).drop_nulls("time"),
        visits.explode("code").cast({"time": MOMENT}),
    ]
    ordered = pl.concat(events).sort("subject_id", "time", maintain_order=True)
    return ordered.with_columns(numeric_value=pl.lit(None, pl.Float32))


def _write(rows: pl.DataFrame, path: Path) -> None:
    # MEDS asks for Arrow's plain strings and lists, and Polars gives the large ones.
    plain = {pa.large_string(): pa.string(), pa.large_list(pa.large_string()): pa.list_(pa.string())}
    table = rows.to_arrow(compat_level=pl.CompatLevel.oldest())
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table.cast(pa.schema((f.name, plain.get(f.type, f.type)) for f in table.schema)), path)
