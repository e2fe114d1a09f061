import doctest
import inspect
import pkgutil
import re
import shlex
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import eigenshot as es
from eigenshot.cli.app import main

ROOT = Path(__file__).parents[1]
NOT_RUN = ("watch", "separate")  # one never ends, and the other needs a recording


def blocks(page):
    """Each fenced block's language and text."""
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    """Run blocks as a reader would. A text block quotes lines that the block before it prints."""
    monkeypatch.chdir(tmp_path)

    def run(steps):
        printed = ""
        for language, text in steps:
            if language == "text":
                assert set(text.splitlines()) <= set(printed.splitlines())
            elif language == "python":
                with plt.rc_context():
                    exec(text, {})
            elif language == "sh":
                for words in (shlex.split(line, comments=True) for line in text.splitlines()):
                    if words[0] == "eigenshot" and words[1] not in NOT_RUN:
                        monkeypatch.setattr(sys, "argv", words)
                        with pytest.raises(SystemExit) as stop:
                            main()
                        assert stop.value.code == 0, (words, capsys.readouterr().err)
            printed = capsys.readouterr().out
        return printed

    yield run
    plt.close("all")


def test_the_readme_runs_from_top_to_bottom_on_the_tutorials_shots(follow):
    printed = follow([blocks("docs/tutorial.md")[0], *blocks("README.md")])
    assert "coil" in printed and es.open("phase").trusted


def test_the_tutorial_and_the_pages_that_build_on_it_give_what_they_promise(follow):
    follow([*blocks("docs/tutorial.md"), *blocks("docs/apply.md"), *blocks("docs/figures.md")])
    phase, applied = es.open("phase"), es.open("applied")
    assert phase.visibility == pytest.approx(0.9, abs=0.02) and not phase.full_circle
    assert es.open("timing").best == pytest.approx(243, abs=1)
    assert list(applied.flagged.nonzero()[0]) == [15] and applied.novelty[15] > 3
    assert es.open("out").labels[1] == "shift"
    assert Path("applied/cleaned.h5").exists() and Path("shift.pdf").exists()
    pdf = Path("timing.pdf").read_bytes()
    assert b"/MediaBox [ 0 0 244.8 165.6 ]" in pdf and b"/Subtype /Image" not in pdf and b"/Type3" not in pdf


def test_the_api_reference_has_every_public_name():
    listed = re.findall(r"^::: eigenshot\.(\w+)$", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(es.__all__)


def test_every_public_member_in_the_api_reference_has_a_docstring():
    for name in re.findall(r"^::: (\S+)$", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE):
        bases = getattr(pkgutil.resolve_name(name), "__mro__", ())
        for base in (base for base in bases if base.__module__.startswith("eigenshot")):
            for member, value in vars(base).items():
                ours = isinstance(value, property) or callable(value)
                assert value.__doc__ or not ours or member.startswith("_"), (name, member)


CALLS = [
    getattr(module, name)
    for module in (es, es.measures)
    for name in module.__all__
    if name == "Live" or inspect.isfunction(getattr(module, name))
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__name__)
def test_a_public_call_has_named_parameters_and_an_example_that_runs(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for parameter in inspect.signature(call).parameters.values():
        assert parameter.kind != parameter.VAR_KEYWORD and parameter.annotation is not parameter.empty
    assert all(part in call.__doc__ for part in ("Choose this", "Args:", "Raises:"))
    example = doctest.DocTestParser().get_doctest(call.__doc__, {"es": es, "np": np}, call.__name__, None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed
