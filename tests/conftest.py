import shlex

import pytest

from nadekit._cli import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run nadekit in a scratch folder, check its status, and return its output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        captured = capsys.readouterr()
        assert (stop.value.code or 0) == status, captured.err
        return captured

    return run
