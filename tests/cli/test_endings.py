"""Bad input, Ctrl-C and closed pipes end plainly, and lose nothing."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import nadekit
from nadekit._cli.messages import as_flags
from nadekit._errors import InputError, Setting
from nadekit._training import loop

NADEKIT = [sys.executable, "-m", "nadekit"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("score model.nade two.csv", "two.csv, line 4, column 'b': 2 is not 0 or 1"),
        ("fit bits.csv --valid two.csv -o m", "two.csv, line 4, column 'b': 2 is not 0 or 1"),
        ("fit two.csv --kind b=binary -o m", "--kind b=whole"),
        ("score model.nade narrow.csv", "has 2 columns and the model has 4"),
        ("score model.nade absent.csv", "cannot read absent.csv"),
        ("score model.nade bits.csv --device gpu", "device must be 'cpu', 'cuda'"),
        ("fit absent.csv -o m --device gpu", "device must be 'cpu', 'cuda'"),
        ("fit bits.csv -o m --model rbm --device cuda", "no setting 'device'"),
        ("score bits.csv model.nade", "bits.csv is not a nadekit model"),
        ("info cut.nade", "truncated"),
        ("score model.nade bits.csv -o ./bits.csv", "would overwrite the input bits.csv"),
        ("sample model.nade -n 1 -o model.nade", "would overwrite the input model.nade"),
        ("fit bits.csv -o bits.csv", "would overwrite"),
        ("fit bits.csv -o two.csv", "no name for a model file"),
        ("fit absent.csv -o absent/m", "cannot write absent/m"),
        ("sample model.nade -n 1 -o new.xlsx", "not written as .xlsx"),
        ("fit bits.csv -o m --ignore z", "no column 'z'"),
        ("fit bits.csv -o m --kind a=colour", "one of binary"),
        ("fit bits.csv -o m --model other", "Choose from nade"),
        ("fit bits.csv -o m --set depth=2", "no setting 'depth'"),
        ("fit bits.csv -o m --set learning_rate=fast", "learning_rate"),
        ("fit bits.csv -o m --missing drop", "unobserved"),
        ("fit narrow.csv -o m --header --weight 0", "line 2, column '0': '-1.0' cannot be"),
        ("fit dates.csv -o m", "--date-order dmy or --date-order mdy"),
    ],
)
def test_bad_input_gets_one_message(run, fit, bits, arguments, message):
    fit("bits.csv")
    Path("two.csv").write_text("a,b,c,d\n0,0,0,0\n1,1,1,1\n0,2,0,0\n")
    Path("narrow.csv").write_text("0,1\n-1,1\n")
    Path("dates.csv").write_text("day,n\n01/02/2024,1\n")
    Path("cut.nade").write_bytes(Path("model.nade").read_bytes()[:-9])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(*arguments.split(), status=2)
    assert result.err.startswith("error: ")
    assert result.err.count("\n") == 1
    assert message in result.err
    assert not result.out
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("python", "flags"),
    [
        (Setting("kinds", "real", "a b"), "--kind 'a b=real'"),
        (Setting("kinds", "ignore", 3), "--ignore 3"),
        (Setting("kinds", "ignore", "it's"), """--ignore 'it'"'"'s'"""),
        (Setting("header", False), "--no-header"),
        (Setting("date_order", "dmy"), "--date-order dmy"),
        (Setting("decimal", ","), "--decimal ','"),
        (Setting("separator", ";"), "--separator ';'"),
        ("header=True, in a cell", "header=True, in a cell"),
    ],
)
def test_remedies_become_flags(python, flags):
    assert as_flags(InputError("Give ", python)) == f"Give {flags}"


@pytest.mark.parametrize(("epoch", "is_saved"), [(0, False), (4, True)])
def test_ctrl_c_keeps_the_best_model_so_far(run, bits, monkeypatch, epoch, is_saved):
    @contextmanager
    def interrupting_bar(*arguments):
        def show(now, *rest):
            if now >= epoch:
                raise KeyboardInterrupt

        show(0)
        yield show

    monkeypatch.setattr(loop, "progress_bar", interrupting_bar)
    result = run("fit", "bits.npy", "-o", "model.nade", status=130)
    assert ("best model so far is saved" in result.err) == is_saved
    assert Path("model.nade").exists() == is_saved
    if is_saved:
        assert nadekit.load("model.nade").score(bits) > -4


def test_a_closed_pipe_is_quiet(fit, bits):
    fit("bits.npy")
    command = [*NADEKIT, "sample", "model.nade", "-n", "200000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"column_0,")
        process.stdout.close()
        errors = [line for line in process.stderr if b"compiling" not in line]
    assert (process.returncode, errors) == (0, [])


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", *NADEKIT[1:], "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "polars", "sklearn", "llvmlite", "scipy", "matplotlib"}


@pytest.mark.parametrize("line", ["fit", "fit data.csv", "score model.nade", "sample model.nade"])
def test_a_missing_argument_is_named(run, line):
    assert "Error: Missing " in run(*line.split(), status=2).err


def test_version(run):
    assert run("--version").out == f"nadekit {nadekit.__version__}\n"
