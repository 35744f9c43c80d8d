"""`baseline.parquet`, whose columns the task chooses: each sample's covariates and described phenotypes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from ehrcommon.cohort_format import SAMPLE_ORDER, read_columns, schema
from ehrcommon.manifest import Manifest

_TYPES = {"number": pa.float64(), "category": pa.string()}


def baseline_schema(covariates: Mapping[str, str], described: Sequence[str]) -> pa.Schema:
    """`covariates` gives each one's kind."""
    keys = [schema("labelled").field(name) for name, _ in SAMPLE_ORDER]
    values = [(name, _TYPES[kind]) for name, kind in covariates.items()]
    return pa.schema([*keys, *values, *((name, pa.bool_()) for name in described)])


def read_baseline(cohort: Path) -> pa.Table | None:
    """In `SAMPLE_ORDER`. None if the task has neither covariates nor described phenotypes."""
    manifest = Manifest.read(cohort)
    if not manifest.covariates and not manifest.described:
        return None
    wanted = baseline_schema({each.name: each.kind for each in manifest.covariates}, manifest.described)
    return read_columns(cohort / "baseline.parquet", wanted, {}, None).sort_by(SAMPLE_ORDER)
