"""Finds the row that each check is about. It goes by the text, since row numbers change when a file is sorted."""

import logging
from collections import defaultdict, deque
from collections.abc import Sequence

from tdcl.data.examples import Examples
from tdcl.data.labels import label_key
from tdcl.errors import excerpt
from tdcl.reviewing.sheets import ANSWER, CHOSEN, LEAVE_OUT, LEFT_OUT, UNCHECKED, Check, TextKey, text_key
from tdcl.tables.bad_rows import Faults, refuse_bad_rows

log = logging.getLogger(__name__)


def match_checks(checks: Sequence[Check], parts: Sequence[Examples]) -> tuple[dict[int, Check], list[Check]]:
    """The filled checks by row of the parts, end to end, and the trusted rows whose text no part has."""
    asked: dict[TextKey, dict[int, Check]] = defaultdict(dict)
    for number, check in enumerate(checks):
        asked[text_key(check.texts)][number] = check
    twins: dict[TextKey, _Twins] = defaultdict(_Twins)
    for row, (part, position) in enumerate((each, at) for each in parts for at in range(len(each))):
        if asked and (key := text_key(part.content(position))) in asked:
            twins[key].add(row, part.ids[position], int(part.labels[position]))

    found: dict[int, Check] = {}
    added: dict[tuple[TextKey, int], Check] = {}
    deleted: list[str] = []
    faults: Faults = {}
    source, names = parts[0].source, dict(enumerate(parts[0].label_names)) | {LEFT_OUT: LEAVE_OUT}
    for key, about_text in asked.items():
        rows = twins[key].rows_for({n: check for n, check in about_text.items() if check.answer != UNCHECKED})
        for number, check in about_text.items():
            if check.answer == UNCHECKED:
                if twins[key].lack_label_of(check):
                    faults[number] = (
                        f"its {ANSWER} is blank, but its label is not the one in {source}. If that label is an "
                        f"answer, copy it to {ANSWER}. If not, delete this row of the sheet."
                    )
            elif number in rows:
                earlier = found.setdefault(rows[number], check)
                if earlier.answer != check.answer:
                    now, before = (excerpt(names[side.answer]) for side in (check, earlier))
                    faults[number] = f"it says {now}, but {earlier.place} says {before} of that row. Correct one."
            elif check.answer == LEFT_OUT:
                deleted.append(check.place)
            elif check.is_from_sheet:
                faults[number] = _why_missing(check, source, has_twins=bool(twins[key].labels))
            else:
                added[key, check.answer] = check
    refuse_bad_rows(faults, lambda number: checks[number].place)
    if deleted:
        log.info("%s no longer has %d of the rows to leave out, such as that of %s", source, len(deleted), deleted[0])
    return found, list(added.values())


def _why_missing(check: Check, source: str, *, has_twins: bool) -> str:
    text = excerpt(" | ".join(check.texts))
    if has_twins:
        return f"{source} has lost a row with the text {text}, maybe this one. Restore it, or delete this row here."
    return (
        f"no row of {source} has the text {text}, so it has changed there or here. "
        "Make the two the same, or delete this row of the sheet."
        + f" If the row is from --unlabelled, restore the column {CHOSEN!r}."
        * (check.given is None and not check.round)
    )


class _Twins:
    """The rows that have one text."""

    def __init__(self) -> None:
        self.labels: dict[int, int] = {}
        self._by_id: dict[str, int] = {}
        self._by_label: dict[int | None, deque[int]] = defaultdict(deque)

    def add(self, row: int, name: str, label: int) -> None:
        self.labels[row] = label
        self._by_id.setdefault(label_key(name), row)
        self._by_label[label].append(row)
        self._by_label[None].append(row)

    def lack_label_of(self, check: Check) -> bool:
        """As when someone has typed an answer over it."""
        return len(self.labels) >= max(1, check.copies) and not self._by_label[check.given]

    def rows_for(self, checks: dict[int, Check]) -> dict[int, int]:
        """Each check's row, unless that has gone. A row that is on two sheets is still one row."""
        identities = {number: label_key(check.id) or number for number, check in checks.items()}
        distinct = {identities[number]: check for number, check in reversed(checks.items())}
        in_place = {name: row for name, check in distinct.items() if (row := self._in_place(check)) is not None}
        # Of rows that have gone, the likeliest are those to leave out, and then those that are not where they were.
        suspects = sorted(distinct, key=lambda name: (distinct[name].answer != LEFT_OUT, name in in_place))
        gone = {name for rank, name in enumerate(suspects) if rank < distinct[name].copies - len(self.labels)}
        # A twin may have moved up into the number of a row that was deleted, but never takes another kind of id.
        usurped = {name for name in gone if distinct[name].answer == LEFT_OUT and str(name).isdecimal()}
        rows = {name: row for name, row in in_place.items() if name not in usurped}
        taken = set(rows.values())
        for name, check in reversed(distinct.items()):
            if name not in rows and name not in gone and (row := self._moved(check, taken)) is not None:
                rows[name] = row
                taken.add(row)
        return {number: rows[name] for number, name in identities.items() if name in rows}

    def _in_place(self, check: Check) -> int | None:
        row = self._by_id.get(label_key(check.id))
        if row is None or check.given in (None, self.labels[row]):
            return row
        # Its answer may have been copied into the file; but if a row has gone, this may be a twin that moved up.
        return row if check.answer == self.labels[row] and check.copies <= len(self.labels) else None

    def _moved(self, check: Check, taken: set[int]) -> int | None:
        """A free row, with the label that it had or else its answer. Only the former may be left out."""
        labels = [check.answer, None] if check.given is None else [check.given, check.answer, None]
        if check.answer == LEFT_OUT:
            labels = [check.given]
        for rows in map(self._by_label.__getitem__, labels):
            while len(rows) > 1 and rows[0] in taken:
                rows.popleft()
            if rows and rows[0] not in taken:
                return rows[0]
        return next((row for label in labels for row in self._by_label[label]), None)
