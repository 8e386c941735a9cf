"""Downloads are tested against a server on the loopback address; no other host is contacted."""

import functools
import gzip
import hashlib
import io
import re
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.io import savemat

from nadekit import datasets
from nadekit._errors import DataWarning, InputError
from nadekit.datasets import _fetching, _parsing
from nadekit.datasets._catalogue import CATALOGUE, CHECKSUMS, Entry, RemoteFile, Source
from nadekit.datasets._parsing import SPLITS, Shape

SHAPE = Shape(4, 5, 2, 3)
ALL_ROWS = np.random.default_rng(0).integers(0, 2, (10, 4), dtype=np.uint8)
ALL_ROWS[5:7, -1] = 0  # The validation split never uses the last column.
ALL_LABELS = np.arange(10) % 3
ROWS, LABELS = np.split(ALL_ROWS, [5, 7]), np.split(ALL_LABELS, [5, 7])


class Handler(SimpleHTTPRequestHandler):
    """Serves a folder. The server's `faults` for a file answer its first requests instead."""

    def do_GET(self):
        self.server.requests.append(name := self.path[1:])
        if faults := self.server.faults.get(name):
            faults.pop(0)(self, Path(self.directory, name).read_bytes())
        else:
            super().do_GET()

    def send(self, content, length=None):
        self.send_response(200)
        if length is not None:
            self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv("NADEKIT_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(_fetching, "cache_folder", lambda name: tmp_path / "cache" / name)
    monkeypatch.setattr(_fetching, "_PAUSES", (0, 0))
    return tmp_path / "cache" / "toy"


@pytest.fixture
def host(tmp_path, monkeypatch):
    root = tmp_path / "host"
    root.mkdir()
    server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=root))
    server.requests, server.faults = [], {}
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"

    def serve(parse, contents, **options):
        for name, content in contents.items():
            if content is not None:
                (root / name).write_bytes(content)
        return Source(tuple(RemoteFile(f"{address}/{n}", **options) for n in contents), parse)

    def publish(*sources):
        monkeypatch.setitem(CATALOGUE, "toy", Entry(SHAPE, sources))

    yield SimpleNamespace(root=root, address=address, serve=serve, publish=publish, server=server)
    server.shutdown()
    server.server_close()


def text(table, delimiter=" ", number="%d"):
    buffer = io.BytesIO()
    np.savetxt(buffer, table, number, delimiter)
    return buffer.getvalue()


def written(write, *args, **kwargs):
    buffer = io.BytesIO()
    write(buffer, *args, **kwargs)
    return buffer.getvalue()


def per_split(render, suffix="txt"):
    return {f"{s}.{suffix}": render(x, y) for s, x, y in zip(SPLITS, ROWS, LABELS, strict=True)}


def libsvm_text(rows, labels):
    lines = [
        " ".join([f"{label - 1:+d}", *(f"{i + 1}:1" for i in np.flatnonzero(row))])
        for row, label in zip(rows, labels, strict=True)
    ]
    return "\n".join(lines).encode()


def zipped(buffer):
    table = np.c_[ALL_ROWS, ALL_LABELS]
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("inner/toy_train.amat", text(table[:7], number="%e"))
        archive.writestr("inner/toy_test.amat", text(table[7:], number="%e"))
        archive.writestr("__MACOSX/inner/._toy_test.amat", "junk")


COMMAS = per_split(lambda x, y: text(x, ","), "data")
FORMATS = {
    "commas": (_parsing.comma_separated, COMMAS, False),
    "spaced": (_parsing.spaced, per_split(lambda x, y: text(x)), False),
    "label": (_parsing.spaced_with_label, per_split(lambda x, y: text(np.c_[x, y])), True),
    "dummy": (_parsing.spaced_with_dummy_label, per_split(lambda x, y: text(np.c_[x, y])), False),
    "libsvm": (_parsing.libsvm, per_split(libsvm_text), True),
    "zip": (_parsing.zipped_images, {"toy.zip": written(zipped)}, True),
    "made": (
        _parsing.made_npz,
        {"toy.npz": written(np.savez, train_data=ROWS[0], valid_data=ROWS[1], test_data=ROWS[2])},
        False,
    ),
}


def joined(data, suffix=""):
    return np.concatenate([data[split + suffix] for split in SPLITS])


@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_downloads_parses_and_is_cached(host, kind):
    parse, contents, labelled = FORMATS[kind]
    host.publish(host.serve(parse, contents))
    fresh = datasets.load("toy")
    assert fresh.source.startswith(host.address)
    for data in (fresh, datasets.load("toy", download=False)):
        assert data.published_split
        assert data.train.dtype == np.uint8
        assert [len(data[split]) for split in SPLITS] == [5, 2, 3]
        np.testing.assert_array_equal(joined(data), ALL_ROWS)
        if labelled:
            np.testing.assert_array_equal(joined(data, "_y"), ALL_LABELS)
        else:
            assert data.train_y is None


def test_ocr_letters_are_shuffled_with_their_labels(host):
    lines = [
        "\t".join(map(str, [i, chr(97 + i), -1, 1, 1, 0, *row])) + "\t\n"
        for i, row in enumerate(ALL_ROWS)
    ]
    packed = gzip.compress("".join(lines).encode())
    host.publish(host.serve(_parsing.ocr_letters, {"letter.data.gz": packed}))
    data = datasets.load("toy")
    order = joined(data, "_y")
    # Python's generator, seeded with 12345, begins 0.4166 and 0.0102: rows 4 and 0 go last.
    assert list(order[-2:]) == [0, 4]
    np.testing.assert_array_equal(joined(data), ALL_ROWS[order])


def test_mnist_is_checked_after_unpacking(host):
    grey, digits = ALL_ROWS * 255, ALL_LABELS.astype(np.uint8)
    parts = [(16, grey[:7]), (16, grey[7:]), (8, digits[:7]), (8, digits[7:])]
    files = []
    for index, (header, values) in enumerate(parts):
        content = bytes(header) + values.tobytes()
        digest = hashlib.sha256(content).hexdigest()
        packed = {f"{index}.gz": gzip.compress(content)}
        files += host.serve(None, packed, sha256=digest, gunzip=True).files
    host.publish(Source(tuple(files), _parsing.mnist))
    for data in (datasets.load("toy"), datasets.load("toy", download=False)):
        np.testing.assert_array_equal(joined(data), ALL_ROWS)
        np.testing.assert_array_equal(joined(data, "_y"), ALL_LABELS)


def test_svhn_keeps_pixels_brighter_than_the_mean(host):
    bits = np.eye(4, dtype=np.uint8)[np.arange(10) % 4]
    colour = np.repeat((100 + 150 * bits).T.reshape(2, 2, 1, 10), 3, axis=2)
    digits = np.arange(1, 11)[:, None]
    contents = {
        f"{i}.mat": written(savemat, {"X": colour[..., part], "y": digits[part]})
        for i, part in enumerate([slice(4), slice(4, 7), slice(7, 10)])
    }
    host.publish(host.serve(_parsing.svhn, contents))
    data = datasets.load("toy")
    np.testing.assert_array_equal(np.r_[data.valid, data.train, data.test], bits)
    assert list(data.test_y) == [8, 9, 0]


@pytest.mark.parametrize(
    ("content", "sha256"), [(None, None), (b"<html>moved</html>", None), (b"0,1", "0" * 64)]
)
def test_failed_download_names_the_address_and_the_folder(host, cache, content, sha256):
    host.publish(host.serve(_parsing.made_npz, {"toy.npz": content}, sha256=sha256))
    with pytest.raises(InputError) as raised:
        datasets.load("toy")
    assert f"{host.address}/toy.npz" in str(raised.value)
    assert str(cache) in str(raised.value)
    assert not list(cache.glob("*"))


def test_a_copy_without_labels_stands_in_with_a_warning(host):
    gone = host.serve(_parsing.libsvm, {"gone.libsvm": None})
    host.publish(gone, host.serve(_parsing.comma_separated, COMMAS))
    with pytest.warns(DataWarning, match="gone.libsvm.*without labels"):
        np.testing.assert_array_equal(joined(datasets.load("toy")), ALL_ROWS)


def without_last_line(content):
    return content[: content.rindex(b"\n")]


FAULTS = {
    "503": lambda handler, content: handler.send_error(503),
    "429": lambda handler, content: handler.send_error(429),
    "no answer": lambda handler, content: None,
    "silence": lambda handler, content: handler.rfile.read(),  # Until the client hangs up.
    "error page": lambda handler, content: handler.send(b"<html>busy</html>"),
    "broken off": lambda handler, content: handler.send(content[:-2], len(content)),
    "missing row": lambda handler, content: handler.send(without_last_line(content)),
}


@pytest.fixture
def labelled(host):
    """A set with labels, and a second copy without."""
    sources = host.serve(*FORMATS["libsvm"][:2]), host.serve(_parsing.comma_separated, COMMAS)
    host.publish(*sources)
    return host.server


def assert_whole(data):
    np.testing.assert_array_equal(joined(data), ALL_ROWS)
    np.testing.assert_array_equal(joined(data, "_y"), ALL_LABELS)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_retried(labelled, cache, monkeypatch, fault):
    monkeypatch.setattr(_fetching, "_TIMEOUT", 1 if fault == "silence" else 30)
    labelled.faults["test.txt"] = [FAULTS[fault]]
    assert_whole(datasets.load("toy"))
    assert labelled.requests.count("test.txt") == 2
    assert_whole(datasets.load("toy", download=False))
    assert {path.name for path in cache.iterdir()} == {"train.txt", "valid.txt", "test.txt"}


@pytest.mark.parametrize("fault", ["503", "error page", "missing row"])
def test_a_lasting_fault_is_not_remembered(labelled, cache, fault):
    labelled.faults["test.txt"] = [FAULTS[fault]] * 4
    for n_requests in (3, 4):
        with pytest.warns(DataWarning, match="without labels"):
            np.testing.assert_array_equal(joined(datasets.load("toy")), ALL_ROWS)
        assert labelled.requests.count("test.txt") == n_requests
        assert {path.name for path in cache.iterdir()} == set(COMMAS)
    assert_whole(datasets.load("toy"))
    labelled.requests.clear()
    assert_whole(datasets.load("toy"))
    assert not labelled.requests


def test_a_file_that_is_not_there_is_asked_for_once(host):
    host.publish(host.serve(_parsing.libsvm, {"gone.libsvm": None}))
    with pytest.raises(InputError, match="404"):
        datasets.load("toy")
    assert host.server.requests == ["gone.libsvm"]


def test_a_second_copy_of_a_set_without_labels_is_as_good(host, recwarn):
    gone = host.serve(_parsing.spaced, {"gone.txt": None})
    host.publish(gone, host.serve(_parsing.comma_separated, COMMAS))
    for _ in range(2):
        np.testing.assert_array_equal(joined(datasets.load("toy")), ALL_ROWS)
    assert host.server.requests.count("gone.txt") == 1
    assert not [it for it in recwarn if it.category is DataWarning]


@pytest.mark.parametrize("gunzip", [False, True])
def test_a_corrupt_archive_is_not_cached(host, cache, gunzip):
    packed = gzip.compress(b"0\ta\n" * 100)
    corrupt = {"letter.data.gz": packed[:10] + b"\xff" * 8 + packed[18:]}
    host.publish(host.serve(_parsing.ocr_letters, corrupt, gunzip=gunzip))
    with pytest.raises(InputError, match=r"cannot download toy.*decompressing"):
        datasets.load("toy")
    assert not list(cache.iterdir())


def test_rows_that_differ_from_the_published_ones_are_not_cached(host, cache, monkeypatch):
    host.publish(host.serve(_parsing.comma_separated, COMMAS))
    monkeypatch.setitem(CHECKSUMS, ("toy", "valid"), "0" * 64)
    with pytest.raises(InputError, match=r"valid split .* published checksum"):
        datasets.load("toy")
    assert not list(cache.iterdir())


@pytest.mark.parametrize("damage", [without_last_line, lambda content: b"<html>"])
def test_a_damaged_cache_is_downloaded_again(labelled, cache, damage):
    datasets.load("toy")
    (cache / "test.txt").write_bytes(damage((cache / "test.txt").read_bytes()))
    with pytest.raises(InputError, match=re.escape(str(cache)) + ".*downloads are off"):
        datasets.load("toy", download=False)
    assert_whole(datasets.load("toy"))
    assert_whole(datasets.load("toy", download=False))


def test_a_cache_that_cannot_be_written_is_named(labelled, cache):
    cache.parent.write_text("a file in the folder's place")
    with pytest.raises(InputError, match=re.escape(f"cannot write to {cache}")):
        datasets.load("toy")


def test_files_placed_by_hand_are_read_and_checked(host, tmp_path, monkeypatch):
    content = FORMATS["made"][1]["toy.npz"]
    digest = hashlib.sha256(content).hexdigest()
    host.publish(host.serve(_parsing.made_npz, {"toy.npz": None}, sha256=digest))
    monkeypatch.setenv("NADEKIT_DATA", str(tmp_path))
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy" / "toy.npz").write_bytes(content)
    np.testing.assert_array_equal(joined(datasets.load("toy")), ALL_ROWS)
    (tmp_path / "toy" / "toy.npz").write_bytes(content + b" ")
    with pytest.raises(InputError, match="checksum"):
        datasets.load("toy")


def test_an_archive_comes_first_and_only_checksums_vouch_for_it(host, tmp_path, monkeypatch):
    host.publish(host.serve(_parsing.comma_separated, COMMAS))
    monkeypatch.setenv("NADEKIT_DATA", str(tmp_path))
    archive = tmp_path / "binary" / "toy.npz"
    archive.parent.mkdir()
    np.savez(archive, train=ROWS[0], valid=ROWS[1], test=ROWS[2])
    assert datasets.load("toy").source == str(archive)
    assert not datasets.load("toy").published_split
    monkeypatch.setitem(
        CHECKSUMS, ("toy", "train"), hashlib.sha256(COMMAS["train.data"]).hexdigest()
    )
    assert datasets.load("toy").published_split
    train, valid, test = (np.packbits(it, axis=1) for it in ROWS)
    np.savez(archive, train=train, valid=valid, test=test)
    np.testing.assert_array_equal(datasets.load("toy").valid, ROWS[1])
    np.savez(archive, train=1 - ROWS[0], valid=ROWS[1], test=ROWS[2])
    assert not datasets.load("toy").published_split
    np.savez(archive, train=2 * ROWS[0], valid=ROWS[1], test=ROWS[2])
    with pytest.raises(InputError, match="train holds values other than 0 and 1"):
        datasets.load("toy")


def test_mistakes_are_explained(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="Did you mean 'mushrooms'"):
        datasets.load("mushroom", download=False)
    with pytest.raises(InputError, match=r"downloads are off.*a5a_train"):
        datasets.load("adult", download=False)
    monkeypatch.setenv("NADEKIT_DATA", str(tmp_path / "typo"))
    with pytest.raises(InputError, match="NADEKIT_DATA"):
        datasets.load("adult", download=False)


def test_collections():
    for collection, count in {"nade": 8, "twenty": 20, "wang_wu": 12}.items():
        assert len(set(datasets.names(collection)) & set(datasets.names())) == count
    for name in datasets.names("twenty"):
        assert all(remote.sha256 for remote in CATALOGUE[name].sources[0].files)
