import sys

import pytest

from eigenshot.cli.app import main


@pytest.fixture
def command(monkeypatch, capsys):
    """Run the command line. Returns the exit status, and what went to stdout and stderr."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["eigenshot", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
