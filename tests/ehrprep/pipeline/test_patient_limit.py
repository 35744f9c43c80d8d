import gzip

from ehrprep import Inspection
from ehrprep.ingest import limits
from tests import test_limits
from tests.ehrprep.pipeline.building import write_mimic, write_registers


def test_the_limit_is_exact_and_spans_files(data, monkeypatch):
    monkeypatch.setattr(limits, "MOST_CODES_A_PATIENT", 4)
    care, drug = "1 2005-01-01 J189,E119,I109", "1 2005-02-01 N02BE01 1\n"
    assert not Inspection(write_registers(data, outpatient=care, drugs=drug)).problems
    (problem,) = Inspection(write_registers(data, outpatient=care, drugs=2 * drug)).problems
    assert "one patient has over 4 codes" in problem


@test_limits.pytestmark
def test_a_billion_results_of_one_patient_are_refused_under_a_cap(data):
    header = gzip.compress(b"subject_id,hadm_id,itemid,charttime,storetime,valuenum\n")
    rows = gzip.compress(b"901,9011,1,2150-01-01,2150-01-01,1\n" * 100_000)
    (write_mimic(data, "") / "labevents.csv.gz").write_bytes(header + rows * 10_000)
    refusal = test_limits.refusal(data, "inspect", "--source", ".", "--all", "--extra-tokens", "labs")
    assert "labevents.csv.gz: one patient has over 1,000,000 codes and results" in refusal
