"""The NumPy decoders of blocks and planes, on what Go writes and on damaged bodies."""

import contextlib
import hashlib
import json
from pathlib import Path

import craft
import numpy as np
import pytest
from peer import ROOT, Peer
from samples import DTYPES, Value, assert_dataset, random_samples

import larder
from larder import Field
from larder._codecs import Chain
from larder._errors import MalformedError
from larder._spans import Spans

GOLDEN = ROOT / "testdata" / "golden" / "v2" / "codecs"


@pytest.fixture(autouse=True)
def numpy_reader(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("LARDER_ENGINE", "off")


@pytest.mark.parametrize("chain", ["blocks", "planes", "shuffle+delta+blocks+zstd", "shuffle+planes+zstd"])
def test_every_dtype_and_shape(go: Peer, tmp_path: Path, chain: str) -> None:
    fields = [Field(f"{dtype}{shape}", dtype, shape) for dtype in DTYPES for shape in [(), (19,), (-1,), (-1, 37)]]
    if "blocks" in chain:
        fields.append(Field("open", "any", ()))
    # A record is stored raw unless its encoding shrinks it.
    zeros = Value("uint8", np.zeros(20_000, np.uint8))
    written = [{"zeros": zeros, **sample} for sample in random_samples(fields, 20)]
    codecs = {"zeros": "zstd", **{field.name: chain for field in fields}}
    path = go.write(tmp_path / "a.bin", [Field("zeros", "uint8", (20_000,)), *fields], written, codecs=codecs)

    assert all(payload[0] for _, _, payload in craft.numbered(path))
    assert_dataset(larder.open(path), written)


def test_golden_store() -> None:
    expected = json.loads((GOLDEN / "fields.json").read_text())
    ds = larder.open(GOLDEN / "codecs.bin")
    assert set(ds.schema) == set(expected)
    for samples in ([ds[number] for number in range(len(ds))], ds.__getitems__(range(len(ds)))):
        for name, digest in expected.items():
            assert hashlib.sha256(b"".join(sample[name].tobytes() for sample in samples)).hexdigest() == digest, name


def decode(chain: bytes, dtype: str, count: int, body: bytes) -> list[int]:
    width = np.dtype(dtype).itemsize
    decoder = Chain(Field("x", dtype, (count,)), memoryview(chain))
    data = decoder.decode(Spans.join([body, body]), np.full(2, count * width), width, np.full(2, count))
    return data.view(dtype)[count:].tolist()


LIST = bytes.fromhex("0b 8204 0000") + bytes(range(256)) + b"\7" * 256
EXAMPLES = [
    (bytes.fromhex("0a 00"), "int16", [1, -2, 3, 0, -4], "d509 03"),
    (bytes.fromhex("0b 02 01 01"), "float16", [1.0, -1.0, 1.0, 1.0, 64.0], "00 78 01 04a8 0001000000"),
    (LIST, "uint16", [0x705, 0x1234, 0x700], "02 12 053400"),
]


@pytest.mark.parametrize(("chain", "dtype", "values", "body"), EXAMPLES, ids=["blocks", "window", "list"])
def test_examples_and_damage_to_them(chain: bytes, dtype: str, values: list[int], body: str) -> None:
    sound = bytes.fromhex(body)
    assert decode(chain, dtype, len(values), sound) == values
    for wrong in (sound[:-1], sound[1:], b"", sound + b"\0"):
        with pytest.raises(MalformedError):
            decode(chain, dtype, len(values), wrong)
    for place in range(len(sound)):
        for byte in (0, 1, 9, 0x7F, 0x80, 0xFF):
            with contextlib.suppress(MalformedError):
                assert len(
                    decode(chain, dtype, len(values), sound[:place] + bytes([byte]) + sound[place + 1 :])
                ) == len(values)
