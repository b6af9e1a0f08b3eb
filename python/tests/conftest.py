import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import pytest
from peer import ROOT, Peer

from larder import _engine


def missing(reason: str) -> NoReturn:
    """Skip a test for want of something, unless everything is meant to be here."""
    if os.environ.get("LARDER_REQUIRE_ALL"):
        pytest.fail(f"{reason}, and LARDER_REQUIRE_ALL is set")
    pytest.skip(reason)


@pytest.fixture(scope="session")
def go(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Peer]:
    if not shutil.which("go"):
        missing("Go is not installed, and it writes this test's stores")
    programs = tmp_path_factory.mktemp("go")
    command = ["go", "build", "-ldflags=-s -w", "-o", f"{programs}{os.sep}", "./internal/test/pypeer", "./cmd/larder"]
    subprocess.run(command, cwd=ROOT, check=True)
    peer = Peer(programs)
    with peer.process:
        yield peer
    shutil.rmtree(programs)


@pytest.fixture(scope="session")
def testdata() -> Path:
    """The folder of real data that LARDER_TESTDATA names."""
    if skipped := os.environ.get("LARDER_SKIPPED"):
        with open(skipped, "a") as names:
            names.write("python: the tests that read real games\n")
        pytest.skip("there is no folder of real games")
    folder = Path(os.environ.get("LARDER_TESTDATA") or "")
    if not (folder / "selfplay").is_dir():
        missing("LARDER_TESTDATA does not name the folder of real games")
    return folder


@pytest.fixture(scope="session", autouse=True)
def this_checkouts_engine(request: pytest.FixtureRequest) -> None:
    """Run the tests with the engine that Go builds here, or with none, unless LARDER_ENGINE is set."""
    if not os.environ.get("LARDER_ENGINE"):
        built = shutil.which("go") and request.getfixturevalue("go").programs / "larder"
        os.environ["LARDER_ENGINE"] = str(built or "off")
    if _engine.available():
        _engine.call("engine.objects")  # So that the tests that count open files do not count the engine's.


@pytest.fixture(scope="session")
def engine(this_checkouts_engine: None) -> None:
    """For a test that needs the engine."""
    if not _engine.available():
        if shutil.which("go"):
            pytest.skip("LARDER_ENGINE is off")
        missing("Go is not installed, and it builds the engine")


# These check what is refused for want of an engine.
WITHOUT_ENGINE = {
    "test_bad_states",
    "test_other_backends",
    "test_the_command_for_another_backend_works",
    "test_what_is_not_a_dataset",
}


@pytest.fixture(autouse=True)
def engine_off_for_refusals(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    if request.node.originalname in WITHOUT_ENGINE:
        monkeypatch.setenv("LARDER_ENGINE", "off")
