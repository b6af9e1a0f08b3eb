"""The page of `larder preview`, in headless Chromium."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from conftest import missing
from peer import Peer

import larder

pytestmark = pytest.mark.usefixtures("engine")

HOSTILE = """</script></style>"'><script>window.ran = 1</script><img src=x onerror="window.ran = 1"><!--"""
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

Opener = Callable[[Path], Any]


@pytest.fixture(scope="module")
def browser() -> Iterator[Any]:
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        missing("playwright is not installed")
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium") or missing("chromium is not installed")
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def preview(go: Peer, browser: Any, tmp_path: Path) -> Iterator[Opener]:
    """Gives a store's page. When the test ends, the page must have been quiet."""
    page, file, problems = browser.new_page(), tmp_path / "page.html", []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: message.type == "error" and problems.append(message))
    page.on("request", lambda r: r.url.startswith(("data:", file.as_uri())) or problems.append(r.url))

    def open_page(store: Path) -> Any:
        go.larder("preview", store, file)
        page.goto(file.as_uri())
        return page

    yield open_page
    assert page.evaluate("window.ran") is None
    assert page.locator("img[onerror]").count() == 0
    assert [str(each) for each in problems] == []
    page.close()


def test_stepping_through_a_game(preview: Opener, tmp_path: Path) -> None:
    planes = np.zeros((4, 2, 3, 3), bool)
    planes[1:, 0, 0, 0] = planes[2:, 1, 2, 1] = True
    policy = np.full((3, 9), 0.05) + 0.55 * np.eye(9)[[0, 7, 4]]
    name = HOSTILE.replace("/", "")[:70]
    with larder.selfplay.writer(tmp_path / "games", "w", spec=larder.selfplay.Spec(HOSTILE, (2, 3, 3), 0, (9,))) as w:
        moves: dict[str, Any] = {"planes": planes, "policy": policy, "played": [0, 7, 4], "search": [0.5, -1, 1]}
        w.append(larder.selfplay.Game(**moves, outcome="won", winner=0, id=name, generation=3))
    page = preview(tmp_path / "games")

    def is_set(plane: int, x: int, y: int) -> bool:
        pixel = f"canvas => canvas.getContext('2d').getImageData({x}, {y}, 1, 1).data[0]"
        return bool(page.locator("#planes canvas").nth(plane).evaluate(pixel) != 255)

    assert page.inner_text("#game option") == f"{name}, generation 3"
    assert page.inner_text("#result").startswith("the first mover won after 3 moves")
    assert (page.inner_text("#status"), is_set(0, 0, 0)) == ("Move 1: player 0 plays 0", False)
    page.click("#next")
    assert (page.inner_text("#status"), is_set(0, 0, 0), is_set(1, 1, 2)) == ("Move 2: player 1 plays 7", True, False)
    assert page.locator("#policy span.played").all_inner_texts() == ["7, played", "60.0%"]
    page.keyboard.press("ArrowRight")
    assert is_set(1, 1, 2)
    for _ in range(3):
        page.click("#next")
    assert page.inner_text("#status") == "After 3 moves: the final position"
    heights = [float(point.split()[1]) for point in page.get_attribute("#search-line", "d")[1:].split("L")]
    assert heights == [25, 0, 0, 0], "the values are the first mover's"
    assert "won 100%" in page.inner_text("body")


def test_what_a_record_holds_stays_text(preview: Opener, tmp_path: Path) -> None:
    sample = {
        HOSTILE: HOSTILE,
        "label": 0,
        "messages.role": np.array(["user", HOSTILE[:60]]),
        "messages.content": np.array([HOSTILE, "hello"]),
        "image": np.arange(48, dtype=np.uint8).reshape(4, 4, 3),
        "drawing": b'<svg xmlns="http://www.w3.org/2000/svg" onload="window.ran = 1"/>',
        "speech": (8000 * np.sin(np.arange(4000) / 5)).astype(np.int16),
    }
    metadata = {HOSTILE: HOSTILE, "classes": '["<img src=x onerror=alert(1)>"]', "sampling_rate": "8000"}
    with larder.writer(tmp_path / "a.bin", metadata=metadata) as w:
        w.put(HOSTILE, sample)
    page = preview(tmp_path / "a.bin")

    assert page.locator("script").count() == 0
    assert page.locator(".chat p span").all_inner_texts() == ["user", HOSTILE, HOSTILE[:60], "hello"]
    assert page.inner_text("article b") == "<img src=x onerror=alert(1)>"
    assert page.eval_on_selector_all("img", "all => all.map(each => each.naturalWidth)") == [4]
    load = "a => new Promise(done => { a.onloadedmetadata = a.onerror = () => done(a.duration); a.preload = 'auto' })"
    assert page.eval_on_selector("audio", load) == pytest.approx(0.5)
