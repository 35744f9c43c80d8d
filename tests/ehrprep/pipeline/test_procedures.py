import pytest

from ehrcommon.errors import UserError
from ehrprep import Inspection, Options
from tests.ehrprep.pipeline.building import build, rows_of, write_csv, write_mimic, write_registers

STAYS = """
    1 10 2150-01-01T08:00 2150-01-02T08:00 486
    1 11 2151-01-01T08:00 2151-01-02T08:00 486
"""


def write_procedures(folder, text):
    write_csv(folder / "procedures_icd.csv", "subject_id hadm_id icd_code icd_version", rows_of(text))
    return write_mimic(folder, STAYS)


def test_a_procedure_is_never_a_diagnosis(data):
    rows = "1 10 4281 9\n1 10 1.31 9\n1 10 0066 9\n1 10 02hv33z 10\n1 10 I509 10\n1 11 3961 9\n1 99 3961 9"
    built = build(write_procedures(data, rows), extra_tokens="procedures")
    assert built.decision(1) == 0
    assert built.visits(1) == {
        "2150-01-01": "ICD10PCS/02HV ICD9/486 ICD9PROC/0066 ICD9PROC/0131 ICD9PROC/4281"
    }
    assert built.fates("procedures_icd") == {
        "kept": 5,
        "a malformed code": 1,
        "names an admission that is not in the source": 1,
    }


def test_a_default_build_touches_no_optional_table(data):
    write_procedures(data, "1 10 3961 9")
    for name in ("labevents", "d_labitems", "d_icd_procedures"):
        (data / f"{name}.csv.gz").write_bytes(b"damaged")
    built = build(data)
    assert built.visits(1) == {"2150-01-01": "ICD9/486"}
    assert len(built.manifest["inputs"]) == 4


def test_operations_are_known_from_discharge_and_the_cache_keeps_them_apart(data):
    rows = [
        [1, "1990-01-01", "1990-01-02", "486X", "8414", ""],
        [1, "2005-01-01", "2005-01-02", "J189", "nfb49 DT016", "N02BE01"],
        [1, "2005-06-25", "2005-07-05", "J189", "FNG05", ""],
        [2, "2005-01-01", "2005-01-02", "J189", "", ""],
        [2, "2006-01-01", "2006-01-02", "I509", "", ""],
    ]
    write_registers(data, settings="follow_up_end: 2020-12-31")
    write_csv(data / "ut_r_par_sv_2_2021.csv", "LopNr INDATUM UTDATUM HDIA OP OP2", rows)
    without, built = (
        build(data, "hf", data.with_name(kinds), Options(), extra_tokens=kinds, **horizon)
        for horizon in [{"index_date": "2005-07-01", "horizon_months": 12}]
        for kinds in ("none", "procedures")
    )
    assert without.visits(1) == {"1990-01-01": "ICD9/486X", "2005-01-01": "ICD10/J189"}
    assert built.visits(1) == {
        "1990-01-01": "ICD9/486X OP6/8414",
        "2005-01-01": "ICD10/J189 KVA/DT016 KVA/NFB49",
    }
    assert built.fates("inpatient codes")["an ATC code in an operation field"] == 1


@pytest.mark.parametrize(
    ("write", "kinds", "cause"),
    [
        (write_registers, "labs", "cannot give tokens of labs"),
        (write_registers, "procedures", "has a column op"),
        (lambda folder: write_mimic(folder, STAYS), "labs", "has no labevents table"),
        (lambda folder: write_procedures(folder, "1 10 66 9\n1 10 131 9"), "procedures", "leading zeros"),
    ],
)
def test_what_a_source_cannot_give_is_refused(data, write, kinds, cause):
    with pytest.raises(UserError, match=cause) as error:
        build(write(data), extra_tokens=kinds)
    assert Inspection(data, extra_tokens=kinds).problems == [str(error.value)]


@pytest.mark.parametrize(
    ("rows", "cause"), [("", "none that can be used"), ("1 10 3961 9", "min-code-count")]
)
def test_a_kind_that_gives_no_token_is_refused(data, rows, cause):
    with pytest.raises(UserError, match=f"asks for procedures.*{cause}"):
        build(write_procedures(data, rows), extra_tokens="procedures", min_code_count=2)
