"""Text from data cannot steer a terminal: its control characters are shown as Python spells them."""

import re
from collections.abc import Iterable
from typing import Any, TextIO

# Also the marks that reorder or break a line, and the stand-ins for a file name's undecodable bytes.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escaped_line(text: str) -> str:
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def escaped(text: str) -> str:
    """Keeps the line breaks."""
    return "\n".join(map(escaped_line, text.split("\n")))


class EscapingStream:
    """Stands in for a standard stream, so that libraries' warnings and tracebacks are escaped too."""

    def __init__(self, stream: TextIO) -> None:
        self.unescaped = stream

    def write(self, text: str) -> int:
        self.unescaped.write(escaped(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def isatty(self) -> bool:
        """A library that took this for a terminal would send colours, and they would be spelled out."""
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unescaped, name)
