import duckdb
import pytest

from tests.ehrprep.quality.cohorts import sound_cohort


@pytest.fixture(scope="session")
def connection():
    with duckdb.connect(config={"threads": 1}) as database:
        yield database


@pytest.fixture
def cohort():
    return sound_cohort()
