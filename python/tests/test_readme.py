"""The README's examples run in order, and again."""

import re
import shlex
import subprocess
from pathlib import Path
from typing import Any

import pytest
from peer import ROOT, Peer


@pytest.mark.usefixtures("engine")
def test_examples_run_in_order(
    go: Peer, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, capfd: pytest.CaptureFixture[str]
) -> None:
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    shown = 0
    for _ in range(2):
        names: dict[str, Any] = {}
        for language, code in blocks:
            if language == "python":
                exec(code, names)
            elif language == "go":
                Path("main.go").write_text(code)
                subprocess.run(["go", "build", "-o", tmp_path / "main", tmp_path / "main.go"], cwd=ROOT, check=True)
                subprocess.run([tmp_path / "main"], check=True)
            for line in re.findall(r"^larder (.*)", code, re.MULTILINE):
                go.larder(*shlex.split(line, comments=True))
            # A comment after a print shows its first line.
            if printed := re.search(r"(?:print|Println)\(.*(?:#|//) (.*)", code):
                assert capfd.readouterr().out.splitlines()[0] == printed[1]
                shown += 1
    assert shown == 6
