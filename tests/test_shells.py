"""A printed command names the same folder in every shell."""

import json
import shutil
import subprocess
import sys
from pathlib import PurePosixPath, PureWindowsPath

import pytest

from ehrcommon.shells import next_command

ORDINARY = ["cohorts/ad", "my study/ad", "Åsa's [1] (a&b);c,d^e#@{f}", "x=*?<|>", "-out", "~"]
ODD = ["$HOME", "`a`", "%PATH% 50%", "new!", "Åsa\u2019s \u201cnew\u201d 'study' $1"]
SHOW = "import json, sys; print(json.dumps(sys.argv[1:]))"


@pytest.mark.parametrize(
    ("shell", "title"),
    [("sh", "Next"), ("pwsh", "Next, in PowerShell"), ("cmd", "Next, in cmd.exe")],
)
def test_a_shell_hands_on_each_path_as_it_is(tmp_path, shell, title):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    paths = [*map(PurePosixPath, ORDINARY + ODD + ['a"b\\c'] * (shell == "sh"))]
    (tmp_path / "show.py").write_text(SHOW, encoding="utf-8")
    printed = next_command(PurePosixPath(sys.executable), "show.py", *paths, on_windows=shell != "sh")
    line = dict(each.split(": ", 1) for each in printed.splitlines())[title]
    command = f'cmd /s /c "{line}"' if shell == "cmd" else [shell, "-c", "& " * (shell == "pwsh") + line]
    received = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)
    assert [*map(PurePosixPath, received)] == paths
    assert not any(word.startswith(("-", "~")) for word in received)


def test_windows_gets_one_line_unless_its_shells_need_two():
    def printed(path):
        return next_command("toobert", "train", PureWindowsPath(path), on_windows=True).splitlines()

    assert printed(r"cohorts\ad") == ["Next: toobert train cohorts/ad"]
    assert printed(r"D:\Åsa's study\a&b") == ["""Next: toobert train "D:/Åsa's study/a&b\""""]
    assert printed("Åsa's 5% $ad") == [
        """Next, in cmd.exe: toobert train "Åsa's 5"^%" $ad\"""",
        "Next, in PowerShell: toobert train 'Åsa''s 5% $ad'",
    ]
