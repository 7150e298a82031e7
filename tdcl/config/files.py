"""Reads --config: a YAML file whose keys are the names of flags."""

import argparse
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tdcl.config.fields import flag
from tdcl.errors import UserError, first_line
from tdcl.storage import reading

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Setting:
    """One key of the file. Its values are text as written, since only the flag knows whether 1e-5 or no is one."""

    flag: str
    words: list[str]
    place: str

    def words_for(self, action: argparse.Action) -> list[str]:
        """What the command line would have."""
        truth = _TRUTH.get(" ".join(self.words).lower())
        if not self.words:  # an empty list
            return [self.flag] if action.nargs == "*" else []
        if action.nargs in (0, "?", "*") and truth is not None:
            negations = [name for name in action.option_strings if name != self.flag]
            return [self.flag] if truth else negations
        if action.nargs == 0:
            raise UserError(f"{self.place}: {self.flag} is a switch. Give it true or false.")
        if len(self.words) == 1:
            return [f"{self.flag}={self.words[0]}"]
        if action.nargs not in ("+", "*"):
            raise UserError(f"{self.place}: {self.flag} takes one value, not a list.")
        return [self.flag, *self.words]


def read_settings(path: Path) -> list[Setting]:
    """A key with no value is left out, so that its default applies. As a separator, ~ is not YAML's null."""
    import yaml

    with reading(path, "Check the path given to --config."):
        text = path.read_bytes()
        try:
            document = yaml.compose(text, yaml.SafeLoader)
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            place = f"{path}, line {mark.line + 1}" if mark else str(path)
            problem = getattr(error, "problem", None) or first_line(error)
            raise UserError(f"{place}: invalid YAML ({problem}).") from None
    if document is None:
        return []
    if not isinstance(document, yaml.MappingNode):
        raise UserError(f"{path} must have a `flag: value` on each line, such as `train-file: tickets.csv`.")
    settings: dict[str, Setting | None] = {}
    for key, value in document.value:
        place = f"{path}, line {key.start_mark.line + 1}"
        name = flag(str(key.value).removeprefix("--"))
        if name in settings:
            raise UserError(f"{place}: {key.value} is set a second time. Keep one.")
        is_null = value.tag.endswith(":null") and not (value.value == "~" and name.endswith("separator"))
        settings[name] = None if is_null else Setting(name, _words(value, place), place)
    return list(filter(None, settings.values()))


def _words(node: Any, place: str) -> list[str]:
    items = node.value if node.id == "sequence" else [node]
    if any(item.id != "scalar" for item in items):
        raise UserError(f"{place}: a value is a word, a number or a list of them. Keys are flags, and do not nest.")
    # As a shell would. Without a slash, ~ is more likely a separator or part of a column's name.
    return [os.path.expanduser(item.value) if "/" in item.value else item.value for item in items]
