"""Natural language inference: MultiNLI to XNLI, and NLI Diagnostics."""

from tdcl.data.examples import Examples
from tdcl.tables.hub import NotFoundError, read_hub_table
from tdcl.tables.table import HIDDEN, Table, Wanted, leave_out
from tdcl.tasks.base import register_task
from tdcl.tasks.published import CrossLingualTask, Source, classified, numbered, paper_settings

LANGUAGES = ("en", "ar", "bg", "de", "el", "es", "fr", "hi", "ru", "sw", "th", "tr", "ur", "vi", "zh")
LABELS = ("entailment", "neutral", "contradiction")

_COLUMNS = {"text": "sentence1|premise", "pair": "sentence2|hypothesis|hypo", "label": "gold_label|label"}
_WANTED = Wanted(list(_COLUMNS.values()), ["language"])
_HOME = "https://github.com/facebookresearch/XNLI"
_TRAIN_FILES = (
    "train-en.tsv",
    "multinli_1.0_train.jsonl",
    "multinli_1.0_train.txt",
    "MNLI/train.tsv",
    "multinli.train.en.tsv",
)


@register_task("xnli")
class Xnli(CrossLingualTask):
    """Natural language inference: train on MultiNLI, test in 15 languages."""

    languages = LANGUAGES
    hints = ("nli",)
    distant_test = "diagnostics"
    defaults = paper_settings(lr=7e-6)

    def read(self, source: Source, split: str, language: str) -> Examples:
        table = numbered(self._local(source, split, language) if source.is_local else _from_hub(split, language))
        if table.is_filled("label"):
            unagreed = [label in ("-", None, HIDDEN) for label in table.columns["label"]]
            table = leave_out(table, unagreed, "with no agreed label")
        texts = zip(table.columns["text"], table.columns["pair"], strict=True)
        is_empty = [not all(text and text.strip() for text in pair) for pair in texts]
        return classified(leave_out(table, is_empty, "with an empty text"), LABELS, {"contradictory": "contradiction"})

    def read_text(self, source: Source, language: str) -> Table:
        """MultiNLI as a machine translated it, row for row."""
        wanted = Wanted([_COLUMNS["text"], _COLUMNS["pair"]])
        if source.is_local:
            path = source.find(f"multinli.train.{language}.tsv", where_to_get=_HOME)
            return numbered(source.read(path, wanted, quoting="none").renamed(**_COLUMNS))
        return numbered(read_hub_table("facebook/xnli", language, "train", wanted).renamed(**_COLUMNS))

    def _local(self, source: Source, split: str, language: str) -> Table:
        if split == "train":
            path = source.find(*_TRAIN_FILES, where_to_get="https://cims.nyu.edu/~sbowman/multinli/")
        elif split == self.distant_test:
            path = source.find("diagnostic-full.tsv", where_to_get="https://gluebenchmark.com/diagnostics")
        else:
            names = (f"{split}-{language}.tsv", f"xnli.{split}.tsv", f"xnli.{split}.jsonl")
            path = source.find(*names, where_to_get=_HOME)
        if path.name.startswith(f"{split}-"):
            return source.read_xtreme(path)
        if path not in source.kept:  # one file holds all the languages
            source.kept[path] = source.read(path, _WANTED, quoting="none").renamed(**_COLUMNS, language="language")
        table = source.kept[path]
        if not path.name.startswith("xnli."):
            return table
        if language not in table.columns.get("language", ()):
            raise NotFoundError(f"{path} has no rows in the language {language!r}. Use the whole XNLI-1.0 release.")
        return table.where([code == language for code in table.columns["language"]])


def _from_hub(split: str, language: str) -> Table:
    if split != Xnli.distant_test:
        repository, config = ("nyu-mll/multi_nli", None) if split == "train" else ("facebook/xnli", language)
        return read_hub_table(repository, config, split, _WANTED).renamed(**_COLUMNS)
    # GLUE's own `ax` hides its labels, and SuperGLUE's `axb` has only two classes.
    table = read_hub_table("pietrolesci/glue_diagnostics", None, "test", _WANTED).renamed(**_COLUMNS)
    if not set(table.columns["label"]) <= set(LABELS):
        raise NotFoundError(f"{table.source} does not name its labels. Pass diagnostic-full.tsv with --data.")
    return table
