import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    phases=["explicit", "generate"],
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def figures_on_request(request):
    """Drawing is half of a tiny run. A module that looks at the figures sets FIGURES to "svg" or "all"."""
    wanted = getattr(request.module, "FIGURES", None)
    with pytest.MonkeyPatch.context() as patch:
        if "toobert" in sys.modules and wanted != "all":
            patch.setattr("toobert.evaluation.figures.PRINT_FORMATS", {})
        if "toobert" in sys.modules and not wanted:
            patch.setattr("toobert.evaluation.figures.svg", lambda _: b"<svg/>")
        yield


@pytest.fixture(scope="session")
def open_data():
    """The folder of open data sets."""
    if "EHRPREP_TEST_DATA" not in os.environ:
        pytest.skip("EHRPREP_TEST_DATA does not name the folder of open data sets")
    return Path(os.environ["EHRPREP_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def one_epoch(tmp_path_factory):
    """A settings file for the shortest training."""
    path = tmp_path_factory.mktemp("settings") / "one-epoch.toml"
    sections = (f"[{name}]\nepochs = 1\nmin_steps = 1\n" for name in ("pretraining", "finetuning"))
    path.write_text("cross_validate = false\n" + "".join(sections), encoding="utf-8")
    return path
