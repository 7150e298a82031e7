"""Parses in two passes: first the plugins and the components' names, then, strictly, all of their flags."""

import argparse
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from tdcl import __version__
from tdcl.config.components import DEFAULT_TASK, Components
from tdcl.config.fields import SYNONYMS, flag, options_of
from tdcl.config.files import Setting, read_settings
from tdcl.config.plugins import load_plugins
from tdcl.config.registry import REGISTRIES
from tdcl.errors import UserError, unknown
from tdcl.overwriting import check_apart
from tdcl.tasks.from_table import several_label_columns
from tdcl_cli.help import Formatter, component_list, names_for, short_help, shown_defaults

_LISTS = ("user_dir", "scores", "compare", "schedulers", "test_file", "metrics")


class Parser(argparse.ArgumentParser):
    """`first_run` has the options that --help shows, by title. Mistakes raise `UserError`."""

    def __init__(self, prog: str, about: str | None, usage: str = "...", first_run: Mapping[str, str] = {}) -> None:
        super().__init__(prog, f"{prog} {usage}", about, formatter_class=Formatter, add_help=False, allow_abbrev=False)
        self.argument_default = argparse.SUPPRESS  # so that the library's defaults apply
        self.add_argument("-h", "--help", action="help", help="show the flags of a first run, and of what you name")
        self.add_argument("--help-all", action="help", help="show every flag")
        self.add_argument("--version", action="version", version=f"tdcl {__version__}")
        self.add_argument("--list", action="store_true", help="describe the components of every kind, and exit")
        self.add_argument("--user-dir", nargs="+", action="extend", metavar="PATH", help="plugins to load")
        self.add_argument("--config", metavar="FILE", help="a YAML file of flags, as `train-file: a.csv`")
        self._first_run = {title: names.split() for title, names in first_run.items()}
        self._settings: list[Setting] = []
        self._typed: list[str] = []

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help.")

    def format_help(self) -> str:
        in_full, actions = "--help-all" in self._typed, {action.dest: action for action in self._actions}
        for name, action in actions.items():
            if names := names_for(name, in_full=in_full):
                action.help = f"{action.help}. Names: {', '.join(names)}"
        if in_full:
            return super().format_help()
        groups = self._first_run.items()
        return short_help(self, {title: [actions.pop(n) for n in names if n in actions] for title, names in groups})

    def first_pass(self, argv: Sequence[str]) -> dict[str, Any]:
        """Loads the plugins and --config, answers --list, and returns the flags that decide which others exist."""
        chosen = _deciding_flags(argv)
        if path := chosen.pop("config", None):
            self._settings = read_settings(Path(path))
        from_file = [word for setting in self._settings for word in (setting.flag, *setting.words)]
        chosen = _deciding_flags(from_file) | chosen
        load_plugins(chosen.get("user_dir", ()))
        if "--list" in argv:
            print(component_list())
            sys.exit(0)
        self._typed = re.findall(r"[^\s:=]+", " ".join([*argv, *from_file]))  # an arm is several names in one word
        return chosen

    def add_output(self, about: str, metavar: str = "FILE") -> None:
        self.add_argument("-o", "--output", type=Path, metavar=metavar, help=about)

    def add_options(
        self, title: str, config: type, defaults: Mapping[str, Any] = {}, skip: Collection[str] = ()
    ) -> None:
        """Adds a group for those of a dataclass's options that are not here yet."""
        group = self.add_argument_group(title)
        for entry in options_of(config):
            if entry.name not in skip and flag(entry.name) not in self._option_string_actions:
                entry.add_to(group, defaults.get(entry.name, entry.default))

    def add_job_flags(
        self, *choices: Mapping[str, Any], skip: Collection[str] = (), defaults: Mapping[str, Any] = {}
    ) -> None:
        """Adds the flags of the components that each of `choices` names, and those that every job has."""
        own = {*self._option_string_actions, *(flag(action.dest) for action in self._actions)}
        jobs = [Components.of({"task": DEFAULT_TASK, **chosen}) for chosen in choices]
        shown = {**shown_defaults(jobs), **defaults}
        for components in jobs:
            components.check_no_clash(own - {"--user-dir", *map(flag, skip)}, self.prog)
            for title, config in components.groups.items():
                self.add_options(title, config, shown, skip)
                if title.partition(" ")[2] in self._typed:
                    self._first_run[title] = [entry.name for entry in options_of(config)]
            takes_several = any(objective.takes_several_columns for objective in components.kinds["objective"])
            if takes_several and (label_column := self._option_string_actions.get("--label-column")):
                label_column.nargs = "+"

    def parse(self, argv: Sequence[str]) -> dict[str, Any]:
        """The values of the flags that are given, on the command line or else in --config."""
        actions = self._option_string_actions
        given = {actions[name].dest for name in (word.partition("=")[0] for word in argv) if name in actions}
        words = list(argv)
        for setting in self._settings:
            if setting.flag not in actions and not setting.words:
                continue
            if setting.flag not in actions or setting.flag == "--config":
                raise self._unknown_flag(setting.flag, f"{setting.place}: ")
            if actions[setting.flag].dest not in given:
                words += setting.words_for(actions[setting.flag])
        namespace, extra = self.parse_known_args(words)
        for word in extra:
            if word.startswith("-"):
                raise self._unknown_flag(word.partition("=")[0])
        for word in extra:
            before = words[: words.index(word)]
            if before[-2:-1] == ["--label-column"]:
                raise several_label_columns(before[-1], word)
            self.error(f"{word!r} follows no flag that takes it. The usage is: {self.usage}")
        values = {name: value for name, value in vars(namespace).items() if value is not None and name != "list"}
        if (config := values.pop("config", None)) and "output" in values:
            check_apart(Path(config), values["output"])
        return values

    def _unknown_flag(self, word: str, place: str = "") -> UserError:
        owners = [
            f"{flag(registry.chosen_by[0])} {name}"
            for registry in REGISTRIES.values()
            for name, component in registry.items()
            if any(word in entry.flags for entry in options_of(component.Config))
        ]
        if owners:
            return UserError(f"{place}{word} belongs to {' or '.join(owners)}. Choose that, or drop the flag.")
        valid = [name for name in self._option_string_actions if name.startswith("--")]
        return unknown("flag", word, valid, place, synonyms=SYNONYMS)


def parse_job(parser: Parser, argv: Sequence[str], skip: Collection[str] = ()) -> dict[str, Any]:
    parser.add_job_flags(parser.first_pass(argv), skip=skip)
    return parser.parse(argv)


def _deciding_flags(argv: Sequence[str]) -> dict[str, Any]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for name in {"config", *_LISTS, *(name for registry in REGISTRIES.values() for name in registry.chosen_by)}:
        if name in _LISTS:
            parser.add_argument(flag(name), nargs="*", action="extend")
        else:
            parser.add_argument(flag(name), nargs="?")
    return {name: value for name, value in vars(parser.parse_known_args(argv)[0]).items() if value}
