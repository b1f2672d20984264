"""Runs each page's examples from top to bottom, and checks what they print.

An example is followed by an `output` block, which readers see, or by a `<!-- prints: ... -->`
comment. Commands without an `output` block run with fewer slots, and make a report only if they
are to print its name. Each expected line must appear, in order, within a printed line; spacing and
table rules do not count, and `...` is any text. A number must be right to the digits given, or
within its tolerance, as in `1.5±0.2`.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from beamloop.hil.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run[^\n]*\n)?```(\w*)\n(.*?)```", re.DOTALL)
PRINTS = re.compile(r"\s*<!-- prints:(.*?)-->|(?:(?!```).)*```output\n(.*?)```", re.DOTALL)
NUMBER = re.compile(r"(?<![\w.])(-?\d+(?:\.\d+)?)(?:±([\d.]+))?")
FILE_NAME = re.compile(r"# ([\w-]+\.\w+)\n")
SHORTER = {
    "run": "--slots 150",
    "compare": "--seeds 2 --set study.learn_slots=100 --set study.score_slots=100",
    "train": "--set offline.epochs=1",
}


def lines_of(script):
    return [line for line in script.replace("\\\n", " ").splitlines() if line.strip()]


def beamloop_words(line):
    """The words of a line's `beamloop` command, from the subcommand on."""
    match = re.match(r"\s*(?:\S*/)?beamloop (.*)", line)
    return shlex.split(match[1], comments=True) if match else []


def shortened(line, reported):
    words = beamloop_words(line)
    if not words or words[0] not in SHORTER:
        return line
    unreported = "" if reported or words[0] == "train" else "--no-report"
    return f"{line.partition(' #')[0]} {SHORTER[words[0]]} {unreported}"  # a later option wins


def plain(line):
    return " ".join(re.sub(r"[│┃]|(?<=\d),(?=\d{3})", lambda m: " " * (m[0] != ","), line).split())


def shows(printed, expected):
    parts = NUMBER.split(plain(expected))
    texts = (re.escape(text).replace(re.escape("..."), ".*?") for text in parts[::3])
    pattern = r"(?<![\d.-])(-?\d+(?:\.\d+)?)(?!\.?\d)".join(texts)
    return any(
        all(
            abs(float(got) - float(value)) <= float(within or 0.5 / 10 ** decimals(value))
            for got, value, within in zip(match.groups(), parts[1::3], parts[2::3], strict=True)
        )
        for match in re.finditer(pattern, plain(printed))
    )


def decimals(number):
    return len(number.partition(".")[2])


def missing(expected, printed):
    rest = iter(printed.splitlines())
    return [line for line in lines_of(expected) if not any(shows(own, line) for own in rest)]


@pytest.mark.parametrize(
    ("expected", "found"),
    [
        ("slots 1500\nshortfall 1.6%", True),
        ("short... 1.5±0.2%", True),
        ("shortfall 1.5%", False),
        ("shortfall 1.3±0.2%", False),
        ("slots 150", False),
        ("62%", False),
        ("shortfall 1.6%\nslots 1500", False),
    ],
)
def test_a_wrong_result_is_noticed(expected, found):
    assert (not missing(expected, "│ slots     │ 1,500 │\n│ shortfall │ 1.62% │")) == found


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_work(page, tmp_path):
    commands = typer.main.get_command(app).commands
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for block in BLOCK.finditer(page.read_text()):
        skipped, language, text = block.groups()
        for name, *words in filter(
            None, map(beamloop_words, lines_of(text) if language == "sh" else [])
        ):
            known = {option for parameter in commands[name].params for option in parameter.opts}
            assert {word for word in words if word.startswith("--")} <= {*known, "--help"}
        if named := FILE_NAME.match(text):
            (tmp_path / named[1]).write_text(text)
        elif language in ("sh", "python") and not skipped:
            prints = PRINTS.match(block.string, block.end())
            hidden, shown = prints.groups("") if prints else ("", "")
            short = (shortened(line, reported="Report" in hidden) for line in lines_of(text))
            script = text if shown else "\n".join(short)
            done = subprocess.run(
                ["bash", "-ec", script] if language == "sh" else [sys.executable, "-c", text],
                cwd=tmp_path,
                env={**os.environ, "PATH": path, "COLUMNS": "200"},
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, text + done.stdout + done.stderr
            assert not missing(hidden or shown, done.stdout), text + done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_config_reference_is_current():
    reference = runpy.run_path(str(ROOT / "docs/config_reference.py"))
    assert reference["PAGE"].read_text() == reference["page"](), (
        "run python docs/config_reference.py"
    )
