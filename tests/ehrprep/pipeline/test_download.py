import hashlib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from ehrcommon.errors import UserError
from ehrprep.download import FILES, download_demo


@pytest.fixture
def url(data, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (data / "hosp").mkdir()
    for name in FILES:
        (data / name).write_bytes(name.encode())
    checksums = "".join(f"{hashlib.sha256(name.encode()).hexdigest()} {name}\n" for name in FILES)
    (data / "SHA256SUMS.txt").write_text(checksums, encoding="utf-8")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=data)) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_download_is_whole_or_leaves_the_last_one(url, data, tmp_path):
    out = tmp_path / "demo"
    download_demo(out, url)
    (data / FILES[-1]).write_bytes(b"changed on the way")
    with pytest.raises(UserError, match=r"prescriptions.csv.gz does not match its checksum"):
        download_demo(out, url)
    (data / FILES[1]).unlink()
    with pytest.raises(UserError, match=r"Cannot fetch hosp/patients.csv.gz.*404"):
        download_demo(out, url)
    assert [(out / name).read_bytes().decode() for name in FILES] == list(FILES)
