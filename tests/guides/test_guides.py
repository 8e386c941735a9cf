"""The guides' sessions give the output that they show, and their commands succeed."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

from nadekit._cli import main

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("name", ["outliers.md", "imputation.md", "synthetic-data.md"])
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (DOCS / name).read_text(encoding="utf-8")
    session = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
    examples = doctest.DocTestParser().get_doctest(session, {}, name, name, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted and not failed  # noqa: PT018

    commands = re.findall(r"^nadekit (\w+ .*(?:\.csv|\.nade).*)$", text, re.MULTILINE)
    assert commands
    for arguments in (shlex.split(command, comments=True) for command in commands):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        assert not stop.value.code
        assert Path(arguments[arguments.index("-o") + 1]).stat().st_size
