import bz2
import gzip
import zipfile
from datetime import date, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ehrcommon.errors import UserError
from ehrprep.icd import read_user_map
from ehrprep.reading import delimited
from ehrprep.reading.dates import DateColumn
from ehrprep.reading.ids import read_ids
from ehrprep.reading.tables import open_table
from ehrprep.reading.yaml_files import read_yaml
from ehrprep.reasons import Reason
from tests.ehrprep.pipeline.building import build, write_csv, write_mimic, write_registers

CLEAN = 'id,code\n1,0389\n2,"a ""b"", c"\n'
ROWS = [("1", "0389"), ("2", 'a "b", c')]


def read(path):
    return open_table(path, {"id", "code"}).read(["id", "code"]).drop_nulls("id").rows()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.rstrip().encode(),
        f"Uttag från registret, 2021\n\n{CLEAN}\n,\n(2 rows)\n".encode("cp1252"),
        b'sep=;\n ID ;Code;Extra\n1; 0389 ;\n2;"a ""b"", c";\n',
        b'CODE\tid\n0389\t1\n"a ""b"", c"\t2\n',
    ],
)
def test_text_as_people_save_it(data, content):
    (data / "table.csv").write_bytes(content)
    assert read(data / "table.csv") == ROWS


def test_compressed_text(data):
    (data / "table.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    (data / "table.csv.bz2").write_bytes(bz2.compress(CLEAN.encode()))
    with zipfile.ZipFile(data / "table.zip", "w") as archive:
        archive.writestr("table.csv", CLEAN)
    assert [read(path) for path in data.iterdir()] == [ROWS] * 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("id,code,x\n1,2,3\n4,5", "cut short"),
        ("id,code\n1,2,3\n4,5\n", "another number of fields"),
        ('id,code\n1,"2\n3,4\n5,6\n', "quote left open"),
        ('id,code,x\n1,"2,a\n3,4",b\n5,6,c\n', "quote left open"),
        ("id,code,CODE\n1,2,3\n", "more than one column named code"),
        ("id,code\n1," + "x" * 5 * delimited.LONGEST_LINE, "a line of over"),
    ],
    ids=lambda value: value[:20],
)
def test_broken_text_is_refused_with_its_cause(data, content, cause):
    (data / "table.csv").write_text(content, encoding="utf-8")
    with pytest.raises(UserError, match=cause):
        read(data / "table.csv")


def test_line_breaks_inside_quotes_lose_and_repeat_no_row(data, monkeypatch):
    monkeypatch.setattr(delimited, "LONGEST_LINE", 64)
    rows = [(str(number), "two\nlines" if number > 500 else "one") for number in range(1000)]
    table = open_table(write_csv(data / "table.csv", "id code", rows))
    assert pl.concat(table.batches(["id", "code"])).rows() == rows
    assert +table.skipped == {Reason.CONTINUED: 499}


def test_a_note_of_several_lines_is_no_fault_but_swallowed_rows_are(data):
    (data / "table.csv").write_bytes(b'id,code,note\n1,a,"x\r\n\r\ny, z"\n2,b,3" wide\n3,c,"\n4,d,\n5,e,"\n')
    table = open_table(data / "table.csv")
    assert pl.concat(table.batches(["id"]))["id"].to_list() == ["1", "2", "3"]
    assert +table.skipped == {Reason.CONTINUED: 2, Reason.INSIDE_QUOTES: 2}


def dates(folder, values, **settings):
    table = open_table(write_csv(folder / "dates.csv", "day", [[value] for value in values]))
    return DateColumn(table, "day", **settings).read(pl.Series(values, dtype=pl.String)).to_list()


SPELLINGS = [
    "%Y-%m-%d",
    "%Y%m%d",
    "%Y/%m/%d",
    "%d%b%Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
]
CLOCKS = [" %H:%M:%S", "T%H:%M:%SZ", " %I:%M:%S %p", ":%H:%M:%S", " %H:%M:%S.000"]


@given(
    st.datetimes(datetime(1901, 1, 1), datetime(2300, 1, 1)),
    st.sampled_from(SPELLINGS),
    st.sampled_from(CLOCKS),
)
def test_every_spelling_of_a_date_reads_alike(tmp_path, moment, spelling, clock):
    moments = [moment.replace(microsecond=0), datetime(2010, 3, 25)]
    assert dates(tmp_path, [each.strftime(spelling + clock) for each in moments]) == moments


@given(st.lists(st.text("0123456789-/.: TJanå", max_size=12), min_size=1, max_size=5))
def test_no_text_crashes_the_date_reader_or_gains_a_year(tmp_path, values):
    for text, moment in zip(values, dates(tmp_path, values, stated_order="day first"), strict=True):
        assert moment is None or f"{moment.year:04}" in text


def test_ambiguous_dates_are_never_guessed(data):
    with pytest.raises(UserError, match=r"column day.*date_order"):
        dates(data, ["01/02/2010", "03/04/2010"])
    assert dates(data, ["01/02/2010"], stated_order="month first") == [datetime(2010, 1, 2)]
    assert dates(data, ["05-03-21", "16437", "2010-02-30"]) == [None] * 3
    assert dates(data, ["16437"], day_numbers_from=date(1960, 1, 1)) == [datetime(2005, 1, 1)]


def test_ids_read_alike_unless_a_spreadsheet_rounded_them():
    written = [
        "100000",
        " 100000.0",
        "1e+05",
        "100 000",
        "0100000",
        "\uff11" + "\uff10" * 5,
        "1.23457E+15",
        "NA",
        "n/a",
        "None",
        "100.000",
        "#DIV/0!",
        "A7",
    ]
    keys, names = read_ids(pl.Series(written), zeros_matter=False)
    assert keys.to_list()[:-1] == [100_000] * 6 + [None] * 6
    assert names.drop_nulls().to_list() == ["A7"]


def test_no_text_crashes_the_code_reader_or_goes_uncounted(data):
    @given(
        st.lists(
            st.text(st.sampled_from("IEVN0149AX.,*†-/'\"%\\ \t\x00å"), min_size=1, max_size=9), max_size=40
        )
    )
    def collect(texts):
        codes.update(texts)

    codes = set()
    collect()
    write_csv(data / "ov.csv", "lopnr indatum hdia", [[1, "1995-01-01", code] for code in sorted(codes)])
    built = build(write_registers(data, settings="max_unreadable_share: 1"))
    assert sum(built.fates("outpatient codes").values()) == sum(
        len(list(filter(None, code.split(" ")))) for code in codes
    )
    assert all(
        token.split("/")[1].isalnum() for token in built.visits(1, "trajectories")["1995-01-01"].split()
    )


def test_an_icd_version_may_be_written_as_a_decimal(data):
    path = write_mimic(data, "1 11 2150-01-01T08:00 2150-01-02T08:00 0389,I10") / "diagnoses_icd.csv"
    path.write_bytes(path.read_bytes().replace(b",9\r", b",9.0\r").replace(b",10\r", b',"10,0"\r'))
    assert b"0389,9.0" in path.read_bytes()
    assert build(data).visits(1, "trajectories") == {"2150-01-01": "ICD9/0389 ICD9/4019"}


def test_an_icd_map_as_people_save_it(data):
    text = 'Från 9 till 10\n\nICD9;ICD10;text\n038,9; a41.9 ;"en\ntvå"\n428A;I50-;\n799X;n/a;\n'
    (data / "map.csv").write_text(text, encoding="cp1252")
    assert sorted(read_user_map(data / "map.csv").rows()) == [("0389", "A419"), ("428A", "I50")]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("4280,I509\n38.9,A419", "line 3, column icd9.*leading zeros"),
        ("42,B20", "line 2, column icd9.*leading zeros"),
        ("4280,heart failure", "line 2, column icd10"),
        ("4280,", "no row with both"),
    ],
)
def test_a_faulty_icd_map_is_refused(data, rows, cause):
    (data / "map.csv").write_text(f"icd9,icd10\n{rows}\n", encoding="utf-8")
    with pytest.raises(UserError, match=cause):
        read_user_map(data / "map.csv")


def test_yaml_may_have_aliases_and_pasted_spaces(data):
    (data / "task.yaml").write_text("a:\xa0&codes [0389]\nb:\n\xa0\xa0c: *codes", encoding="utf-8")
    assert read_yaml(data / "task.yaml") == {"a": ["0389"], "b": {"c": ["0389"]}}
