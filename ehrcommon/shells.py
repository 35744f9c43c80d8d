"""Commands that a user can paste into sh, cmd.exe or PowerShell."""

import os
import re
import shlex
from collections.abc import Callable
from pathlib import PurePath

_PLAIN = re.compile(r"[\w./:+-]+")
# One of the three shells acts on each of these even between double quotes.
_ACTIVE = re.compile(r'[$`\\"!%\u201c-\u201e]')
# PowerShell takes typographic quotes for plain ones.
_SINGLE_QUOTE = re.compile(r"['\u2018-\u201b]")


def next_command(*words: str | PurePath, on_windows: bool = os.name == "nt") -> str:
    """One line for every shell, unless a path rules that out. A program cannot tell Windows's two apart."""
    texts = [_path_text(word) if isinstance(word, PurePath) else word for word in words]
    shells: dict[str, Callable[[str], str]] = {"Next": shlex.quote}
    if on_windows and any(map(_ACTIVE.search, texts)):
        shells = {"Next, in cmd.exe": _for_cmd, "Next, in PowerShell": _for_powershell}
    return "\n".join(
        f"{title}: " + " ".join(quote(text) if _ACTIVE.search(text) else _for_all(text) for text in texts)
        for title, quote in shells.items()
    )


def _path_text(path: PurePath) -> str:
    """Every system takes forward slashes. A path must not pass for an option or the home folder."""
    text = path.as_posix()
    return f"./{text}" if text.startswith(("-", "~")) else text


def _for_all(text: str) -> str:
    return text if _PLAIN.fullmatch(text) else f'"{text}"'


def _for_cmd(text: str) -> str:
    """A percent sign can be escaped only outside the quotes."""
    return '"' + text.replace("%", '"^%"') + '"'


def _for_powershell(text: str) -> str:
    return "'" + _SINGLE_QUOTE.sub(r"\g<0>\g<0>", text) + "'"
