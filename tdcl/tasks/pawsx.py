"""Paraphrase identification: PAWS to PAWS-X, and TwitterPPDB."""

import re
from dataclasses import dataclass
from pathlib import Path

from tdcl.config.fields import option
from tdcl.data.examples import Examples
from tdcl.errors import UserError, excerpt
from tdcl.messages import log
from tdcl.tables.hub import NotFoundError, read_hub_table
from tdcl.tables.table import Table, Wanted, leave_out
from tdcl.tables.text_file import TextFile
from tdcl.tasks.base import register_task
from tdcl.tasks.published import CrossLingualTask, Source, classified, numbered, paper_settings

LANGUAGES = ("en", "de", "es", "fr", "ja", "ko", "zh")
LABELS = ("different", "paraphrase")

_ALIASES = {"0": "different", "1": "paraphrase"}
_WANTED = Wanted(["sentence1", "sentence2"], ["label"])
_TWITTER_HOME = "https://github.com/lanwuwei/Twitter-URL-Corpus"


@register_task("pawsx")
class PawsX(CrossLingualTask):
    """Paraphrase identification: train on PAWS, test in 7 languages."""

    languages = LANGUAGES
    hints = ("paws", "x-final", "twitter")
    distant_test = "twitter"
    defaults = paper_settings(lr=1e-5)

    @dataclass(frozen=True, kw_only=True)
    class Config:
        drop_placeholders: bool = option(False, "leave out the rows whose translation is the placeholder NS")
        twitter_file: str | None = option(
            None, "the Twitter URL test set, which is not on the hub", metavar="FILE", affects_result=False
        )

    def read(self, source: Source, split: str, language: str) -> Examples:
        if split == self.distant_test:
            return self._twitter(source)
        table = numbered(_find_table(source, split, language))
        placeholders = _placeholders_in(table)
        if self.config.drop_placeholders:
            table = leave_out(table, placeholders, "with the placeholder NS")
        elif any(placeholders) and split == "test":
            log.info(
                "%s: kept %d rows with the placeholder NS, as published figures do", table.source, sum(placeholders)
            )
        return classified(table, LABELS, _ALIASES)

    def read_text(self, source: Source, language: str) -> Table:
        """PAWS as a machine translated it, row for row."""
        table = numbered(_find_table(source, "train", language, Wanted(_WANTED.required)))
        return leave_out(table, _placeholders_in(table), "with the placeholder NS")

    def _twitter(self, source: Source) -> Examples:
        if self.config.twitter_file:
            path = Path(self.config.twitter_file)
        elif source.is_local:
            names = ("Twitter_URL_Corpus_test.txt", "TwitterPPDB/labels.txt", "Twitter_URL_Corpus_test_sample.txt")
            path = source.find(*names, where_to_get=_TWITTER_HOME)
        else:
            raise NotFoundError(f"Its authors give it out on request, at {_TWITTER_HOME}. Pass it as --twitter-file.")
        table = _parallel_files(path, source.encoding) if path.name == "labels.txt" else _votes(source, path)
        return classified(table, LABELS, _ALIASES)


def _placeholders_in(table: Table) -> list[bool]:
    return ["NS" in pair for pair in zip(table.columns["text"], table.columns["pair"], strict=True)]


def _find_table(source: Source, split: str, language: str, wanted: Wanted = _WANTED) -> Table:
    if source.is_local:
        training = "train" if language == "en" else "translated_train"
        official = f"{language}/{training}.tsv" if split == "train" else f"{language}/{split}_2k.tsv"
        path = source.find(
            official, f"{split}-{language}.tsv", where_to_get="https://github.com/google-research-datasets/paws"
        )
        if path.name.startswith(f"{split}-"):
            return source.read_xtreme(path)
        table = source.read(path, wanted, quoting="none")
    else:
        table = read_hub_table("google-research-datasets/paws-x", language, split, wanted)
    return table.renamed(text="sentence1", pair="sentence2", label="label")


def _votes(source: Source, path: Path) -> Table:
    """The official layout, where `(n,6)` says that n of six workers saw a paraphrase."""
    table = numbered(source.read(path, Wanted(["0", "1", "2"]), quoting="none").renamed(text="0", pair="1", votes="2"))
    votes = []
    for row, cell in enumerate(table.texts("votes")):
        if not (match := re.fullmatch(r"\((\d), ?6\)", cell.strip())):
            raise UserError(f"{table.place(row)}: expected votes such as (4,6), not {excerpt(cell)}. Check the file.")
        votes.append(int(match[1]))
    table = table.with_columns(label=[int(count > 3) for count in votes])
    return leave_out(table, [count == 3 for count in votes], "with a split vote (3,6)")


def _parallel_files(labels: Path, encoding: str) -> Table:
    """The layout that the paper's code reads."""
    paths = {"text": labels.with_name("sentence1.txt"), "pair": labels.with_name("sentence2.txt"), "label": labels}
    columns = {name: [line.rstrip("\n") for line in TextFile(path, encoding).lines()] for name, path in paths.items()}
    if len(set(map(len, columns.values()))) > 1:
        raise UserError(f"The three files in {labels.parent} differ in length. Each needs one line per pair.")
    return Table(str(labels.parent), columns, range(1, len(columns["text"]) + 1))
