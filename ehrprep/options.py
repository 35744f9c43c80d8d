"""How a build runs, as opposed to what its task says."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from ehrprep.quality.engine import Engine, evaluate


@dataclass(frozen=True)
class Options:
    """`follow_up_end` takes the place of that setting in the source's YAML file."""

    drug_map: Path | None = None
    ndc_directory: Path | None = None
    icd_map: Path | None = None
    memory_limit: str | None = None
    cache: bool = True
    hide_up_to: int = 10
    progress: Callable[[str], None] = lambda _: None
    engine: Engine = evaluate
    follow_up_end: date | str | None = None
    threads: int | None = None

    @property
    def lookups(self) -> dict[str, Path]:
        named = {"drug map": self.drug_map, "NDC directory": self.ndc_directory, "ICD map": self.icd_map}
        return {name: path for name, path in named.items() if path}
