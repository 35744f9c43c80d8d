"""Input far past a limit is refused with little work: these commands run under caps on memory and CPU."""

import gzip
import subprocess
import sys

import pytest

from tests.ehrprep.pipeline.building import write_registers, write_task

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")

GIB = 1 << 30
CAPPED = f"""
import os, resource
# Each thread's stack counts against the cap.
os.environ.update(OMP_NUM_THREADS="1", POLARS_MAX_THREADS="1")
resource.setrlimit(resource.RLIMIT_DATA, ({2 * GIB}, {2 * GIB}))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from ehrprep.cli import main
main()
"""


def refusal(folder, *arguments):
    command = [sys.executable, "-c", CAPPED, *arguments]
    result = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=False)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False), result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("start", "cause"),
    [(b"", "no header line"), (b"LopNr,INDATUM,HDIA\n1,2005-01-01,", "a line of over 1,048,576 bytes")],
)
def test_a_line_of_64_gib(tmp_path, start, cause):
    sixty_four_mib = gzip.compress(b"x" * (GIB // 16))
    path = write_registers(tmp_path / "data") / "ut_r_par_ov_1.csv.gz"
    path.write_bytes(gzip.compress(start) + sixty_four_mib * 1024)
    assert cause in refusal(tmp_path, "inspect")


def test_a_task_file_of_8_gib(tmp_path):
    with (tmp_path / "task.yaml").open("wb") as sparse:
        sparse.truncate(8 * GIB)
    assert "larger than the limit" in refusal(tmp_path, "build-cohort", "--task", "task.yaml")


def test_a_small_task_file_whose_aliases_stand_for_400_million_codes(tmp_path):
    lists = "".join(f"  system{number}: *codes\n" for number in range(20_000))
    write_task(tmp_path, f"exclude_prior:\n  ICD9: &codes [{'428,' * 20_000}]\n{lists}")
    assert "once its aliases are written out" in refusal(tmp_path, "build-cohort", "--task", "task.yaml")


def test_settings_whose_aliases_nest(tmp_path):
    levels = "".join(f"l{level + 1}: &l{level + 1} [{f'*l{level},' * 10}]\n" for level in range(12))
    write_registers(tmp_path / "data", settings=f"l0: &l0 []\n{levels}ignore: *l12")
    assert "once its aliases are written out" in refusal(tmp_path, "inspect")
