"""Fetches the open MIMIC-IV demo. This is the only code that uses the network."""

import hashlib
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from ehrcommon.errors import UserError
from ehrcommon.folders import replacing_folder

DEMO_URL = "https://physionet.org/files/mimic-iv-demo/2.2"
CREDIT = "Johnson et al., MIMIC-IV Clinical Database Demo 2.2, PhysioNet. Open Database License 1.0."
_TABLES = (
    *("patients", "admissions", "diagnoses_icd", "prescriptions"),
    *("procedures_icd", "d_icd_procedures", "labevents", "d_labitems"),
)
FILES = ("LICENSE.txt", *(f"hosp/{name}.csv.gz" for name in _TABLES))
LARGEST_BYTES = 50 << 20


def download_demo(out: Path, url: str = DEMO_URL) -> None:
    with replacing_folder(out, "download") as folder:
        listed = (
            line.split() for line in _fetch(url, "SHA256SUMS.txt").decode(errors="replace").splitlines()
        )
        checksums = {fields[1]: fields[0] for fields in listed if len(fields) == 2}
        for name in FILES:
            content = _fetch(url, name)
            if hashlib.sha256(content).hexdigest() != checksums.get(name):
                raise UserError(f"{name} does not match its checksum at {url}. Nothing was saved. Try again.")
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)


def _fetch(url: str, name: str) -> bytes:
    try:
        with urlopen(f"{url.rstrip('/')}/{name}", timeout=60) as response:
            content: bytes = response.read(LARGEST_BYTES)
    except (OSError, HTTPException, ValueError) as error:
        raise UserError(
            f"Cannot fetch {name} from {url}: {error}. "
            "On an offline server, download elsewhere and copy the folder."
        ) from None
    return content
