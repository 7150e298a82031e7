"""What the tasks on published datasets share."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tdcl.data.delimited import Quoting
from tdcl.data.examples import Examples
from tdcl.data.hub import NotFoundError
from tdcl.data.labels import class_numbers
from tdcl.data.reading import read_table
from tdcl.data.releases import Releases
from tdcl.data.table import Table, Wanted
from tdcl.settings import DataOptions

log = logging.getLogger(__name__)


def paper_settings(lr: float, *, batch_size: int = 32, max_length: int = 128, epochs: int = 10) -> dict[str, Any]:
    return {"lr": lr, "batch_size": batch_size, "max_length": max_length, "epochs": epochs}


class Source:
    """Where a task's files are: under --data if that is given, and else on the hub."""

    def __init__(self, options: DataOptions, *hints: str) -> None:
        self.is_local = bool(options.data)
        self.find = Releases(options.data, hints).find
        self.encoding = options.encoding

    def read(self, path: Path, wanted: Wanted, quoting: Quoting = "auto") -> Table:
        return read_table(path, wanted, encoding=self.encoding, quoting=quoting)

    def read_xtreme(self, path: Path) -> Table:
        """XTREME's layout: two texts and a label, CSV-quoted, with no header. Its test files have no labels."""
        return self.read(path, Wanted(["0", "1"], ["2"])).renamed(text="0", pair="1", label="2")


def classified(table: Table, names: Sequence[str], aliases: Mapping[str, str] = {}) -> Examples:
    """Examples from a table with the columns `text` and, optionally, `pair`, `label` and `id`."""
    return Examples(
        texts=table.texts("text"),
        pairs=table.texts("pair") if "pair" in table.columns else None,
        labels=class_numbers(table, "label", names, aliases) if table.is_filled("label") else None,
        label_names=names,
        ids=table.texts("id") if "id" in table.columns else (),
        source=table.source,
        lines=table.lines,
    )


def numbered(table: Table) -> Table:
    """Fixes the ids, as row numbers, before any row is left out."""
    return table.with_columns(id=list(range(len(table))))


def leave_out(table: Table, unwanted: Sequence[bool], reason: str) -> Table:
    if any(unwanted):
        log.info("%s: left out %d of %d rows %s", table.source, sum(unwanted), len(table), reason)
    return table.where([not drop for drop in unwanted])


def those_found(names: Iterable[str], load: Callable[[str], Examples], *, what: str | None) -> dict[str, Examples]:
    """Loads the splits that can be found. Unless `what` is None, says which cannot and where to get them."""
    found, missing = {}, {}
    for name in names:
        try:
            found[name] = load(name)
        except NotFoundError as error:
            missing[name] = error
    if missing and what:
        log.info("Going on without %s %s. %s", what, ", ".join(missing), next(iter(missing.values())))
    return found
