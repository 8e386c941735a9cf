"""Which data sets exist, how big they are, and where they are published."""

from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from nadekit.datasets import _parsing
from nadekit.datasets._parsing import SPLITS, Shape, Splits

Parser = Callable[[Sequence[Path], Shape], Splits]


class RemoteFile(NamedTuple):
    """One address. With `gunzip`, the checksum is that of the unpacked content."""

    url: str
    sha256: str | None = None
    gunzip: bool = False

    @property
    def name(self) -> str:
        """The file's name on disk."""
        return self.url.rpartition("/")[2].removesuffix(".gz" if self.gunzip else "")


class Source(NamedTuple):
    """Files that together hold a data set."""

    files: tuple[RemoteFile, ...]
    parse: Parser

    @property
    def has_labels(self) -> bool:
        return self.parse not in _parsing.UNLABELLED


class Entry(NamedTuple):
    """A data set. Its sources are tried in turn, and those with labels come first."""

    shape: Shape
    sources: tuple[Source, ...]
    # False where this package, not a paper, decides how the images are binarised.
    has_published_rows: bool = True


# The SHA-256 of a published split written as comma-separated text, by (data set, split). That is
# the DEBD repository's format, so one list checks both its files and rows from anywhere else.
_CHECKSUM_LINES = files(__package__).joinpath("checksums.txt").read_text("ascii").splitlines()
CHECKSUMS = {(name, split): digest for name, split, digest in map(str.split, _CHECKSUM_LINES)}

_LAROCHELLE = "http://www.cs.toronto.edu/~larocheh/public/datasets"
_DEBD = "https://raw.githubusercontent.com/arranger1044/DEBD/master/datasets"
_MADE = "https://github.com/mgermain/MADE/raw/master/datasets"
_MADE_RELEASE = "https://github.com/mgermain/MADE/releases/download/ICML2015"
_MONTREAL = "http://www.iro.umontreal.ca/~lisa/icml2007data"
_MNIST_HOSTS = ("https://ossci-datasets.s3.amazonaws.com/mnist", "http://yann.lecun.com/exdb/mnist")
_MNIST_FILES = {
    "train-images-idx3": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "t10k-images-idx3": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "train-labels-idx1": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "t10k-labels-idx1": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}
_SVHN = "http://ufldl.stanford.edu/housenumbers/{}_32x32.mat"
_NIPS = "nips-0-12/nips-0-12_all_shuffled_bidon_target_{}.amat"
_NEWSGROUPS = "20newsgroups/20newsgroups_{}_binary_5000_voc.txt"
_MADE_DNA = "df2d2e7ce1469edfead15e41024e108d64f1b4633cfecfc40ef7107cc22c895c"
_RECTANGLES = "72952122784584f7a1aab68f74d8a06047a972596575a3a5a68cf32cc39daf8d"


def _source(url: str, parse: Parser, parts: Sequence[str] = SPLITS) -> Source:
    """One file for each of `parts`, which take the place of {} in the address."""
    return Source(tuple(RemoteFile(url.format(part)) for part in parts), parse)


def _larochelle(pattern: str, parse: Parser = _parsing.libsvm) -> Source:
    return _source(f"{_LAROCHELLE}/{pattern}", parse)


def _debd(name: str) -> Source:
    stem = name.removesuffix("_twenty")
    remote = (RemoteFile(f"{_DEBD}/{stem}/{stem}.{s}.data", CHECKSUMS[name, s]) for s in SPLITS)
    return Source(tuple(remote), _parsing.comma_separated)


def _single(url: str, parse: Parser = _parsing.made_npz, sha256: str | None = None) -> Source:
    return Source((RemoteFile(url, sha256),), parse)


def _mnist(host: str) -> Source:
    remote = (RemoteFile(f"{host}/{it}-ubyte.gz", sha, True) for it, sha in _MNIST_FILES.items())
    return Source(tuple(remote), _parsing.mnist)


_TWENTY = {
    "nltcs": Shape(16, 16181, 2157, 3236),
    "msnbc": Shape(17, 291326, 38843, 58265),
    "kdd": Shape(64, 180092, 19907, 34955),
    "plants": Shape(69, 17412, 2321, 3482),
    "baudio": Shape(100, 15000, 2000, 3000),
    "jester": Shape(100, 9000, 1000, 4116),
    "bnetflix": Shape(100, 15000, 2000, 3000),
    "accidents": Shape(111, 12758, 1700, 2551),
    "tretail": Shape(135, 22041, 2938, 4408),
    "pumsb_star": Shape(163, 12262, 1635, 2452),
    "dna_twenty": Shape(180, 1600, 400, 1186),
    "kosarek": Shape(190, 33375, 4450, 6675),
    "msweb": Shape(294, 29441, 3270, 5000),
    "book": Shape(500, 8700, 1159, 1739),
    "tmovie": Shape(500, 4524, 1002, 591),
    "cwebkb": Shape(839, 2803, 558, 838),
    "cr52": Shape(889, 6532, 1028, 1540),
    "c20ng": Shape(910, 11293, 3764, 3764),
    "bbc": Shape(1058, 1670, 225, 330),
    "ad": Shape(1556, 2461, 327, 491),
}

CATALOGUE = {
    "adult": Entry(
        Shape(123, 5000, 1414, 26147), (_larochelle("adult/a5a_{}.libsvm"), _debd("adult"))
    ),
    "connect4": Entry(
        Shape(126, 16000, 4000, 47557),
        (_larochelle("connect-4/connect-4_{}.libsvm"), _single(f"{_MADE}/connect4.npz")),
    ),
    "dna": Entry(
        Shape(180, 1400, 600, 1186),
        (_larochelle("dna/dna_scale_{}.libsvm"), _single(f"{_MADE}/dna.npz", sha256=_MADE_DNA)),
    ),
    "mushrooms": Entry(
        Shape(112, 2000, 500, 5624),
        (_larochelle("mushrooms/mushrooms_{}.libsvm"), _debd("mushrooms")),
    ),
    "nips": Entry(
        Shape(500, 400, 100, 1240),
        (_larochelle(_NIPS, _parsing.spaced_with_dummy_label), _debd("nips")),
    ),
    "ocr_letters": Entry(
        Shape(128, 32152, 10000, 10000),
        (
            _single("http://ai.stanford.edu/~btaskar/ocr/letter.data.gz", _parsing.ocr_letters),
            _debd("ocr_letters"),
        ),
    ),
    "rcv1": Entry(
        Shape(150, 40000, 10000, 150000),
        (
            _larochelle("rcv1/rcv1_all_subset.binary_{}_voc_150.amat", _parsing.spaced_with_label),
            _single(f"{_MADE_RELEASE}/rcv1.npz"),
        ),
    ),
    "web": Entry(
        Shape(300, 14000, 3188, 32561),
        (_larochelle("web/w6a_{}.libsvm"), _single(f"{_MADE}/web.npz")),
    ),
    "binarized_mnist": Entry(
        Shape(784, 50000, 10000, 10000),
        (
            _larochelle("binarized_mnist/binarized_mnist_{}.amat", _parsing.spaced),
            _single(f"{_MADE_RELEASE}/binarized_mnist.npz"),
        ),
    ),
    "mnist": Entry(
        Shape(784, 50000, 10000, 10000), tuple(map(_mnist, _MNIST_HOSTS)), has_published_rows=False
    ),
    "convex": Entry(
        Shape(784, 6000, 2000, 50000), (_single(f"{_MONTREAL}/convex.zip", _parsing.zipped_images),)
    ),
    "rectangles": Entry(
        Shape(784, 1000, 200, 50000),
        (_single(f"{_MONTREAL}/rectangles.zip", _parsing.zipped_images, _RECTANGLES),),
    ),
    "newsgroups": Entry(
        Shape(5000, 9578, 1691, 7505), (_larochelle(_NEWSGROUPS, _parsing.spaced_with_label),)
    ),
    "svhn": Entry(
        Shape(1024, 594388, 10000, 26032),
        (_source(_SVHN, _parsing.svhn, ("train", "extra", "test")),),
        has_published_rows=False,
    ),
    **{name: Entry(shape, (_debd(name),)) for name, shape in _TWENTY.items()},
}

COLLECTIONS = {
    "nade": ("adult", "connect4", "dna", "mushrooms", "nips", "ocr_letters", "rcv1", "web"),
    "twenty": tuple(_TWENTY),
    "wang_wu": (
        *("adult", "mnist", "connect4", "convex", "dna", "mushrooms"),
        *("newsgroups", "ocr_letters", "rcv1", "rectangles", "svhn", "web"),
    ),
}
