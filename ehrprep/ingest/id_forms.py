"""`P17` in one file and `17` in another would be two patients, each with half a record."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from ehrcommon.errors import UserError
from ehrprep.database import bind, connect, run, view_parquet
from ehrprep.ingest.ledger import is_many
from ehrprep.resources import LEAST_MEMORY
from ehrprep.sources.layout import Source
from ehrprep.sources.settings import FILE_NAME

_MOST_TWINS_SHARE = 0.1


def refuse_ids_in_two_forms(source: Source, staged: Mapping[str, list[Path]], folder: Path) -> None:
    # PyArrow's threads have been lowered to those that the user allows.
    with connect(folder, LEAST_MEMORY, pa.cpu_count()) as connection:
        for table, paths in staged.items():
            view_parquet(connection, f"staged_{table}", *paths)
        bind(connection, registers=[item.layout.name for item in source.inputs])
        found = run(connection, "source/twin_ids").fetchall()
    for number, other, twins, ids in found:
        if is_many(twins, ids, _MOST_TWINS_SHARE):
            item, partner = source.inputs[number], source.inputs[other]
            raise UserError(
                f"{item.table.path}, column {item.named('id')}: {twins:,} of {ids:,} ids differ only by a "
                f"prefix, suffix, padding or case from ids in {source.name_of(partner.table.path)}, so their "
                "records would not be joined. Write the ids alike in both files. If they are different "
                f"people, add `similar_ids_differ: true` to {FILE_NAME}."
            )
