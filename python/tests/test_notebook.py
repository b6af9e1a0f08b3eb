"""What a notebook shows of a dataset."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import larder

HOSTILE = '<img src=x onerror="alert(1)">'


def cells(ds: larder.Dataset | larder.View) -> list[list[str]]:
    page = ElementTree.fromstring(ds._repr_html_() or "")
    assert {each.tag for each in page.iter()} <= {"div", "p", "b", "code", "table", "thead", "tr", "th", "td"}
    return [[cell.text or "" for cell in row] for row in page.iter("tr")]


@pytest.mark.usefixtures("engine")
def test_schema_and_first_rows(tmp_path: Path) -> None:
    with larder.writer(tmp_path / "a.bin", metadata={"classes": '["cat", "<b>"]'}) as w:
        for i in range(9):
            sample = {"image": np.zeros((2, 3), np.uint8), "label": i % 2, HOSTILE: HOSTILE, "ids": np.arange(7)}
            w.put(f"<{i}>", sample)
    ds = larder.open(tmp_path / "a.bin").select("image", "label", HOSTILE, "ids")
    rows = cells(ds)
    assert len(rows) == 2 + 5
    assert rows[0] == ["", "key", "image", "label", HOSTILE, "ids"]
    assert rows[1][2:4] == ["uint8[2, 3]", "int64"]
    assert rows[3] == ["1", "<1>", "uint8[2, 3]", "<b> (1)", HOSTILE, "[0, 1, 2, 3, 4, 5, … 7 in all]"]
    assert cells(ds.subset([8]))[2][1] == "<8>"


def test_empty_and_closed(tmp_path: Path) -> None:
    with larder.open(tmp_path) as ds:
        assert cells(ds) == [["", "key"], ["", ""]]
    assert ds._repr_html_() is None
