"""News topics: MLDoc. Its Reuters text is licensed, so it is read only from --data."""

import ast

from tdcl.data.examples import Examples
from tdcl.errors import UserError
from tdcl.tables.table import Table, Wanted
from tdcl.tasks.base import register_task
from tdcl.tasks.published import CrossLingualTask, Source, classified, paper_settings

LANGUAGES = {
    "en": "english",
    "de": "german",
    "es": "spanish",
    "fr": "french",
    "it": "italian",
    "ja": "japanese",
    "ru": "russian",
    "zh": "chinese",
}
LABELS = ("CCAT", "ECAT", "GCAT", "MCAT")

_HOW_TO_GET = (
    "NIST (the Reuters corpora RCV1 and RCV2, https://trec.nist.gov/data/reuters/reuters.html), "
    "run generate_documents.py of https://github.com/facebookresearch/MLDoc on them,"
)


@register_task("mldoc")
class MLDoc(CrossLingualTask):
    """News topics in 8 languages, from the licensed Reuters corpora."""

    languages = LANGUAGES
    hints = ("corpus",)
    translated = False
    defaults = paper_settings(lr=3e-5, max_length=256, epochs=5) | {"num_shards": 5}

    def read(self, source: Source, split: str, language: str) -> Examples:
        return classified(_find_table(source, split, language), LABELS)

    def read_text(self, source: Source, language: str) -> Table:
        return _find_table(source, "train", language)


def _find_table(source: Source, split: str, language: str) -> Table:
    if not source.is_local:
        raise UserError(
            f"MLDoc is licensed and not on the hub. Get its text from {_HOW_TO_GET} and pass the output folder "
            "with --data. --task sib200 is an open stand-in with the same languages."
        )
    ending = "train.10000" if split == "train" else split
    names = (f"{language}.{ending}", f"{LANGUAGES[language]}.{ending}")
    # MLDoc's repository has index files of the same names, without the text.
    path = source.find(*names, where_to_get=_HOW_TO_GET, avoid="mldoc-indices")
    table = source.read(path, Wanted(["0", "1"]), quoting="none").renamed(label="0", text="1")
    texts = [_decoded(text, table, row) for row, text in enumerate(table.texts("text"))]
    return table.with_columns(text=texts)


def _decoded(text: str, table: Table, row: int) -> str:
    """Under Python 3, MLDoc's script writes each document as the repr of its UTF-8 bytes."""
    if not text.startswith(("b'", 'b"')):
        return text
    try:
        return ast.literal_eval(text).decode("utf-8")
    except (SyntaxError, ValueError, AttributeError, RecursionError):
        raise UserError(f"{table.place(row)}: the document is cut short or damaged. Generate the file again.") from None
