import pytest


@pytest.fixture
def data(tmp_path):
    # Paths hold spaces, quotes, brackets and Swedish letters.
    folder = tmp_path / "Åsa's [raw] data"
    folder.mkdir()
    return folder
