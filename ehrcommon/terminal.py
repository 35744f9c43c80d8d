"""Tables, colours and progress bars."""

from collections.abc import Iterator
from typing import IO

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment

from ehrcommon.escaping import EscapingStream, escaped


class Terminal(Console):
    """Escapes the text that it shows. Its own colours and cursor moves go past the `EscapingStream`."""

    @property  # type: ignore[misc]
    def file(self) -> IO[str]:
        file = super().file
        return file.unescaped if isinstance(file, EscapingStream) else file

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterator[Segment]:
        for segment in super().render(renderable, options):
            yield segment if segment.control else segment._replace(text=escaped(segment.text))
