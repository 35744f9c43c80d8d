import json
import os
import shutil
import subprocess

import pytest

from ehrprep.quality.report import write_report
from ehrprep.quality.validation import validate

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
MARKUP = "<script>console.error('ran')</script><img src=missing.png>"

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")


def open_in_chromium(page, folder):
    """Prints the page. Gives its document, and what it wrote to the console."""
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr", "--dump-dom"),
        f"--user-data-dir={folder / 'profile'}",
        f"--print-to-pdf={folder / 'page.pdf'}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    done = subprocess.run(
        [CHROMIUM, *flags, page.as_uri()], capture_output=True, encoding="utf-8", timeout=120, check=True
    )
    return done.stdout, [line for line in done.stderr.splitlines() if ":CONSOLE" in line]


def test_the_page_loads_nothing_and_keeps_markup_as_text(cohort, tmp_path, connection):
    manifest = cohort.manifest
    manifest["unmapped_drugs"] = [{"name": MARKUP, "rows": 500, "patients": 50}]
    manifest["task"]["description"] = manifest["attrition"][1]["description"] = MARKUP
    manifest["records_by_year"][0]["register"] = f'"{MARKUP}'
    cohort.add_token("ICD10/R060", cohort.patients(1), description=MARKUP)
    folder = cohort.save(tmp_path / "cohort")
    write_report(folder, validate(folder, connection), connection=connection)
    page = folder / "report.html"
    # The page's policy turns any request into a console error. This one shows that they are heard.
    page.write_text(
        page.read_text(encoding="utf-8") + "<link rel=stylesheet href=probe.css>", encoding="utf-8"
    )

    document, console = open_in_chromium(page, tmp_path)

    assert len(console) == 1
    assert "probe.css" in console[0]
    assert "<th>&lt;script&gt;console.error('ran')&lt;/script&gt;" in document
    assert "<script" not in document
    assert "<img" not in document
    assert (tmp_path / "page.pdf").read_bytes().startswith(b"%PDF")
    assert MARKUP in json.dumps(json.loads((folder / "report.json").read_bytes()))
