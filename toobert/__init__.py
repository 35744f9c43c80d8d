"""TOO-BERT on a cohort folder. Names load on first use, so that `toobert --help` needs no PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toobert.explain import explain_patient as explain_patient
    from toobert.runs import Run as Run
    from toobert.runs import load_run as load_run
    from toobert.scoring import embed as embed
    from toobert.scoring import predict as predict
    from toobert.settings import Settings as Settings
    from toobert.settings import resolve_settings as resolve_settings
    from toobert.workflow import finetune as finetune
    from toobert.workflow import pretrain as pretrain
    from toobert.workflow import train as train

_HOMES = {
    "Run": "runs",
    "Settings": "settings",
    "embed": "scoring",
    "explain_patient": "explain",
    "finetune": "workflow",
    "load_run": "runs",
    "predict": "scoring",
    "pretrain": "workflow",
    "resolve_settings": "settings",
    "train": "workflow",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"toobert.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)
