"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ehrcommon.options import threads_option

CohortFolder = Annotated[Path, Argument(help="A folder made by build-cohort.")]
SourceFolder = Annotated[Path, Option(help="The folder of raw tables, or the YAML file that describes them.")]
ExtraTokens = Annotated[
    str | None, Option(metavar="KINDS", help="Also make tokens of procedures, labs, or procedures,labs.")
]
TaskName = Annotated[
    str | None, Option(help="hf, ad, pls, their -paper forms, readmission-30d, mortality-1y, or a YAML file.")
]
FollowUpEnd = Annotated[
    str | None, Option(metavar="END", help="The source's last day, complete, or last_record.")
]
DrugMap = Annotated[Path | None, Option(help="Your table from NDC or drug name to ATC.")]
NdcDirectory = Annotated[Path | None, Option(help="The FDA NDC directory's product.txt.")]
IcdMap = Annotated[Path | None, Option(help="Your table with the columns icd9 and icd10.")]
MemoryLimit = Annotated[str | None, Option(metavar="SIZE", help="By default 2GiB.")]
NoCache = Annotated[bool, Option("--no-cache", help="Neither read nor write the cache.")]
# The readers of SAS, Stata and Excel files bring pools of their own, from Rust's rayon.
Threads = Annotated[int | None, threads_option("POLARS_MAX_THREADS", "RAYON_NUM_THREADS")]
