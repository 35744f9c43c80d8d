import os
import subprocess
import sys

import pytest

from ehrcommon.errors import UserError
from ehrprep import resources
from ehrprep.database import connect


@pytest.mark.parametrize(
    ("limit", "asked", "threads"), [("1GB", 64, 2), (None, 64, 9), ("1GB", 1, 1), ("99999999TB", 12, 12)]
)
def test_threads_fit_the_memory_limit(tmp_path, limit, asked, threads):
    with connect(tmp_path / "out", limit, asked) as connection:
        assert connection.sql("SELECT current_setting('threads')").fetchall() == [(threads,)]


@pytest.mark.parametrize(
    ("limit", "threads", "cause"),
    [("1GB", 0, "at least 1"), ("999MB", 1, "at least 1GB"), ("9" * 400 + "TB", 1, "takes a size")],
    ids=["no threads", "too little", "no number"],
)
def test_impossible_resources_are_refused(limit, threads, cause):
    with pytest.raises(UserError, match=cause):
        resources.fitting_threads(limit, threads)


def test_a_small_limit_has_no_room_for_a_second_process():
    assert [resources.has_room_for_a_child(limit) for limit in ("1.5GB", "2GB", None)] == [False, True, True]


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux grants cores")
def test_threads_follow_the_granted_cores_and_reach_the_other_libraries():
    script = """
import os, polars, pyarrow
from ehrprep import resources
resources.limit_libraries(None, 1)
resources._granted_cores.cache_clear()
print(polars.thread_pool_size(), pyarrow.cpu_count())
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(resources.fitting_threads(None, None))
"""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).split() == [b"1"] * 3
