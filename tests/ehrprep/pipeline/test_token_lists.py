"""The array arithmetic behind token lists, against plain Python, in batches small enough to divide them."""

import random

import duckdb
import numpy as np
import pyarrow as pa

from ehrprep.cohort import files, token_lists
from ehrprep.quality import token_scan
from tests.ehrprep.pipeline.building import build, write_registers
from tests.ehrprep.pipeline.generated import register_rows

TOKENS = {1: [5], 2: [3, 5, 9], 3: [None], 5: [1, 3]}


def test_each_list_has_the_distinct_tokens_and_the_flags_of_its_concepts(monkeypatch):
    monkeypatch.setattr(token_lists, "ROWS_IN_BATCH", 50)
    monkeypatch.setattr(token_lists, "_PAIRS_IN_MERGE", 100)
    rng = random.Random(0)
    rows = [
        {"part": rng.randrange(300), "concepts": rng.sample(range(1, 9), rng.randrange(3))}
        for _ in range(700)
    ]
    meanings = [
        {"concept": c, "token": t, "is_third": c == 3 or None} for c, own in TOKENS.items() for t in own
    ]
    with duckdb.connect() as connection:
        for name, table in {"records": rows, "meanings": meanings}.items():
            connection.from_arrow(pa.Table.from_pylist(table)).create(name)
        token_lists.list_tokens(connection, "records", "meanings", "listed")
        found = sorted(connection.table("listed").fetchall())
    expected = []
    for part in range(300):
        concepts = {concept for row in rows if row["part"] == part for concept in row["concepts"]}
        if tokens := sorted({token for concept in concepts for token in TOKENS.get(concept, []) if token}):
            expected.append((part, tokens, 3 in concepts))
    assert found == expected


def test_tied_records_are_put_in_the_order_of_their_tokens():
    rng = random.Random(0)
    rows = [(n // 7, sorted(rng.choices([1, 2, 3], k=rng.randint(1, 3)))) for n in range(200)]
    ties, lists = zip(*rows, strict=True)
    order = token_lists.in_token_order(token_lists.is_first(np.array(ties)), pa.array(lists))
    assert [rows[row] for row in order] == sorted(rows)


def test_the_size_of_a_batch_changes_no_file_and_no_report(data, monkeypatch):
    def everything():
        built = build(source, report=True)
        return built.tables(), built.all_rows("records"), (built.folder / "report.json").read_bytes()

    source = write_registers(data, **register_rows(2, patients=200))
    expected = everything()
    monkeypatch.setattr(files, "ROWS_IN_GROUP", 37)
    monkeypatch.setattr(files, "TOKENS_IN_GROUP", 200)
    monkeypatch.setattr(token_scan, "_TOKENS_IN_BATCH", 120)
    assert everything() == expected
