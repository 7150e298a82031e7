"""--help, --help-all, --list and --version."""

import re
import shlex

import pytest

import tdcl
from tdcl.config.components import Components
from tdcl_cli.parsing import Parser

COMMANDS = ["train", "review", "score", "evaluate", "predict", "plan", "study", "report"]


@pytest.fixture
def shown(cli, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def run(line):
        with pytest.raises(SystemExit, match="0"):
            cli(*shlex.split(line))
        return capsys.readouterr().out

    return run


def flags_in(text):
    """Each flag that has an entry, with the entry on one line."""
    entries = re.findall(r"^  (?:-\w[^,]*, )?(--[\w-]+)(.*(?:\n {4}.*)*)", text, re.MULTILINE)
    return {name: " ".join(rest.split()) for name, rest in entries}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_is_short_and_points_to_the_rest(shown, name):
    short, whole = shown(f"{name} --help"), shown(f"{name} --help-all")
    assert 0 < len(flags_in(short)) <= 16 and flags_in(short).keys() < flags_in(whole).keys()
    assert max(map(len, short.splitlines())) <= 80 and short.splitlines()[-1].startswith("--help-all")
    assert not re.search("plateau|self-paced|skip-learnt", short)
    assert "cross-review" in shown(f"{name} --list") and tdcl.__version__ in shown(f"{name} --version")


@pytest.mark.parametrize("name", COMMANDS)
def test_the_examples_parse(shown, cli, monkeypatch, name):
    examples = re.findall(r"^  tdcl-(\w+) (.*)", shown(f"{name} --help").replace("\\\n", ""), re.MULTILINE)
    parse = Parser.parse

    def parse_and_stop(self, argv):
        values = parse(self, argv)
        return self.exit() if self.description else values  # a study's arms have parsers too

    monkeypatch.setattr(Parser, "parse", parse_and_stop)
    assert examples
    for command, words in examples:
        with pytest.raises(SystemExit, match="0"):
            cli({"eval": "evaluate"}.get(command, command), *shlex.split(words, comments=True))


def test_a_newcomer_sees_how_to_name_a_file(shown):
    flags = flags_in(shown("train --help"))
    assert list(flags)[:3] == ["--train-file", "--text-columns", "--label-column"] and "MiniLM" in flags["--model"]


@pytest.mark.parametrize("name", ["train", "review", "score", "plan"])
def test_help_all_has_every_option_and_scheduler(shown, name):
    flags = flags_in(shown(f"{name} --help-all"))
    assert flags.keys() >= {entry.flags[0] for entry in Components.of({"task": "custom"}).options.values()}
    assert "skip-learnt" in flags["--scheduler"]


def test_a_component_that_is_named_shows_its_flags(shown):
    flags = flags_in(shown("train --task xcopa --scheduler anneal --help"))
    assert {"--repair-questions", "--num-buckets"} <= flags.keys() and not {"--pacing", "--train-file"} & flags.keys()
    assert "--num-buckets" not in shown("study --help")
    assert {"--pacing", "--num-shards"} <= flags_in(shown("study --schedulers comp:cross-review --help")).keys()


@pytest.mark.parametrize(
    ("line", "name", "default"),
    [
        ("train", "--lr", "0.0001"),
        ("train --task xcopa", "--lr", "7e-06"),
        ("train --task xcopa --scheduler auto", "--lr", "7e-06"),
        ("train --scheduler auto", "--epochs", "what auto chooses, else 5"),
        ("study --schedulers comp auto", "--epochs", "what auto chooses, else 5"),
        ("train --objective multi-label", "--label-column", "label|labels"),
    ],
)
def test_defaults_are_those_of_what_is_named(shown, line, name, default):
    assert flags_in(shown(f"{line} --help"))[name].endswith(f"(default: {default})")


def test_the_defaults_of_an_evaluation_are_its_runs(shown, trained):
    assert flags_in(shown(f"evaluate {trained.path} --help-all"))["--precision"].endswith("(default: fp32)")
