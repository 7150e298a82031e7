"""Turns the label column of a table into class numbers or choice positions."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from string import ascii_lowercase

from tdcl.data.table import Table
from tdcl.errors import UserError, excerpt, listing

log = logging.getLogger(__name__)

MAX_CLASSES = 10_000
_WHOLE_NUMBER = re.compile(r"(-?\d{1,18})(\.0+)?")


def label_key(label: str) -> str:
    """Labels with the same key are one label: case, surrounding spaces and a trailing `.0` do not count."""
    key = unicodedata.normalize("NFC", label).strip().casefold()
    number = _WHOLE_NUMBER.fullmatch(key)
    return number[1] if number else key


def find_classes(table: Table, column: str) -> list[str]:
    """The names of the classes in a training table, sorted, each in its most common spelling."""
    spellings: dict[str, list[str]] = {}
    for label, _ in Counter(table.texts(column)).most_common():
        spellings.setdefault(label_key(label), []).append(label)
    place = f"{table.source}: column {column!r} has"
    if len(spellings) > MAX_CLASSES or (len(table) >= 20 and len(spellings) > 0.8 * len(table)):
        raise UserError(
            f"{place} {len(spellings):,} different values in {len(table):,} rows, such as "
            f"{listing(list(spellings)[:3])}, so it is probably not the label (the limit is {MAX_CLASSES:,} classes). "
            "Choose another with --label-column."
        )
    if len(spellings) == 1:
        raise UserError(f"{place} the one label {listing(spellings)}, but training needs two. Check --label-column.")
    _warn_of_lookalikes(table.source, [found[0] for found in spellings.values()])
    numeric = all(map(_WHOLE_NUMBER.fullmatch, spellings))
    keys = sorted(spellings, key=lambda key: (int(key) if numeric else 0, key))
    return [key if _WHOLE_NUMBER.fullmatch(key) else spellings[key][0].strip() for key in keys]


def _warn_of_lookalikes(source: str, labels: list[str]) -> None:
    """`card arrival` and `card_arrival.` are probably one class, but only the user can say."""
    groups: dict[str, list[str]] = {}
    for label in labels:
        plain = unicodedata.normalize("NFKC", label_key(label)).rstrip(".,;")
        groups.setdefault(re.sub(r"(?<=\D)[\s_-]+", "", plain), []).append(label)
    for group in groups.values():
        if len(group) > 1:
            log.warning(
                "%s: the labels %s are separate classes. If they are one, spell them alike.", source, listing(group)
            )


def class_numbers(table: Table, column: str, names: Sequence[str], aliases: Mapping[str, str] = {}) -> list[int]:
    """Maps labels to positions in `names`, by name. `aliases` gives a dataset's other words for them."""
    numbers = {label_key(name): number for number, name in enumerate(names)}
    numbers |= {alias: numbers[label_key(name)] for alias, name in aliases.items()}
    labels = table.texts(column)
    found, respelt = {}, []
    for label in dict.fromkeys(labels):
        if label_key(label) not in numbers:
            raise UserError(
                f"{table.place(labels.index(label))}: the label {excerpt(label)} is not among the training labels "
                f"({listing(names)}). Correct it, or add training examples that have it."
            )
        found[label] = numbers[label_key(label)]
        if label != names[found[label]] and label not in aliases:
            respelt.append(f"{excerpt(label)} as {excerpt(names[found[label]])}")
    if respelt:
        log.info("%s: read the label %s%s", table.source, ", ".join(respelt[:5]), ", and more" * (len(respelt) > 5))
    return [found[label] for label in labels]


def _position(answer: str, first: int) -> int:
    key = label_key(answer)
    return int(key) - first if _WHOLE_NUMBER.fullmatch(key) else -1


def _matching_text(answer: str, choices: Sequence[str]) -> int:
    keys = [label_key(choice) for choice in choices]
    if answer in choices:
        return choices.index(answer)
    return keys.index(label_key(answer)) if label_key(answer) in keys else -1


# Each way to write an answer, as a function that gives its position or -1.
ANSWER_FORMATS: dict[str, Callable[[str, Sequence[str]], int]] = {
    "index": lambda answer, choices: _position(answer, 0),
    "one-based": lambda answer, choices: _position(answer, 1),
    "letter": lambda answer, choices: ascii_lowercase.find(label_key(answer)) if len(answer.strip()) == 1 else -1,
    "text": _matching_text,
}


def find_answer_format(table: Table, column: str, choices: Sequence[Sequence[str]]) -> str:
    """The one way of reading the answers that fits every row."""
    answers = table.texts(column)
    readings = {name: tuple(map(read, answers, choices)) for name, read in ANSWER_FORMATS.items()}
    fits = {
        name: sum(0 <= position < len(options) for position, options in zip(positions, choices, strict=True))
        for name, positions in readings.items()
    }
    perfect = [name for name in fits if fits[name] == len(table)]
    if len({readings[name] for name in perfect}) > 1:
        raise UserError(
            f"{table.source}: the answers in column {column!r} could be read as {' or '.join(perfect)}. "
            "Say which with --answer-format."
        )
    return max(fits, key=fits.__getitem__)  # if even this one fails, answer_positions names the row


def answer_positions(table: Table, column: str, choices: Sequence[Sequence[str]], answer_format: str) -> list[int]:
    answers = table.texts(column)
    positions = list(map(ANSWER_FORMATS[answer_format], answers, choices))
    for row, position in enumerate(positions):
        if not 0 <= position < len(choices[row]):
            raise UserError(
                f"{table.place(row)}: the answer {excerpt(answers[row])}, read as {answer_format}, names none of the "
                f"{len(choices[row])} choices. Correct it, or set --answer-format."
            )
    return positions
