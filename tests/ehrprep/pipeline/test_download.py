import pytest

from ehrcommon.errors import UserError
from ehrprep.download import FILES, download_demo
from tests.serving import mirror


@pytest.fixture
def url(data):
    with mirror(data, str.encode) as address:
        yield address


def test_a_download_is_whole_or_leaves_the_last_one(url, data, tmp_path):
    out = tmp_path / "demo"
    download_demo(out, url)
    (data / "hosp/prescriptions.csv.gz").write_bytes(b"changed on the way")
    with pytest.raises(UserError, match=r"prescriptions.csv.gz does not match its checksum"):
        download_demo(out, url)
    (data / FILES[1]).unlink()
    with pytest.raises(UserError, match=r"Cannot fetch hosp/patients.csv.gz.*404"):
        download_demo(out, url)
    assert [(out / name).read_bytes().decode() for name in FILES] == list(FILES)
