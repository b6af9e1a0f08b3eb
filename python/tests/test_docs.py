"""The code in the manual runs."""

import re
from pathlib import Path
from typing import Any

import pytest
from peer import ROOT, Peer
from samples import random_samples

from larder import Field


@pytest.mark.parametrize("page", ["docs/python.md", "python/README.md"])
def test_code_runs(go: Peer, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, page: str) -> None:
    for name, schema in [
        ("train.bin", [Field("image", "uint8", (28, 28)), Field("label", "uint8", ())]),
        ("text.bin", [Field("tokens", "int32", (-1,))]),
    ]:
        go.write(tmp_path / name, schema, random_samples(schema, 40))
    with go.writer(tmp_path / "games", shard="w", games=True) as writer:
        writer.play(3, seed=1)

    monkeypatch.chdir(tmp_path)
    names: dict[str, Any] = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL):
        if "torch" not in code:
            exec(code, names)
    assert names["batch"]


@pytest.mark.usefixtures("engine")
def test_code_that_needs_the_engine_runs(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Such blocks are marked `py`. The first makes the dataset that the others read."""
    monkeypatch.chdir(tmp_path)
    names: dict[str, Any] = {}
    for code in re.findall(r"```py\n(.*?)```", (ROOT / "docs/python.md").read_text(encoding="utf-8"), re.DOTALL):
        exec(code, names)
    assert names["batch"]["tokens"].shape == (3, 4)
