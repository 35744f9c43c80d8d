"""A stand-in for PhysioNet, on loopback."""

import hashlib
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from ehrprep.download import FILES


@contextmanager
def mirror(folder, content_of):
    """Yields the address of a release's files and checksums, which it writes to `folder`."""
    (folder / "hosp").mkdir(parents=True)
    for name in FILES:
        (folder / name).write_bytes(content_of(name))
    checksums = "".join(f"{hashlib.sha256(content_of(name)).hexdigest()} {name}\n" for name in FILES)
    (folder / "SHA256SUMS.txt").write_text(checksums, encoding="utf-8")
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
