"""Topics of single sentences: SIB-200, an open stand-in for MLDoc."""

from tdcl.data.examples import Examples
from tdcl.tables.hub import read_hub_table
from tdcl.tables.table import Table, Wanted
from tdcl.tasks.base import register_task
from tdcl.tasks.published import CrossLingualTask, Source, classified

LANGUAGES = {
    "en": "eng_Latn",
    "de": "deu_Latn",
    "es": "spa_Latn",
    "fr": "fra_Latn",
    "it": "ita_Latn",
    "ja": "jpn_Jpan",
    "ru": "rus_Cyrl",
    "zh": "zho_Hans",
}
LABELS = ("science/technology", "travel", "politics", "sports", "health", "entertainment", "geography")

_TEXT = Wanted(["index_id", "text"])


@register_task("sib200")
class Sib200(CrossLingualTask):
    """Sentence topics in MLDoc's 8 languages; an open stand-in for it."""

    languages = LANGUAGES
    hints = ("sib",)
    defaults = {"lr": 3e-5, "epochs": 10, "ranking": "per-class"}

    def read(self, source: Source, split: str, language: str) -> Examples:
        return classified(_find_table(source, split, language, _TEXT.with_more(["category"])), LABELS)

    def read_text(self, source: Source, language: str) -> Table:
        return _find_table(source, "train", language, _TEXT)


def _find_table(source: Source, split: str, language: str, wanted: Wanted) -> Table:
    code = LANGUAGES[language]
    if source.is_local:
        path = source.find(f"{code}/{split}.tsv", where_to_get="https://github.com/dadelani/sib-200")
        table = source.read(path, wanted, quoting="csv")
    else:
        table = read_hub_table("Davlan/sib200", code, split, wanted)
    return table.renamed(id="index_id", text="text", label="category")
