"""What is asked of a voice assistant: the intents of Amazon's MASSIVE."""

from tdcl.data.examples import Examples
from tdcl.tables.hub import read_hub_table
from tdcl.tables.table import Table, Wanted
from tdcl.tasks.base import MULTILINGUAL_MINILM, register_task
from tdcl.tasks.published import CrossLingualTask, Source, classified

LANGUAGES = {
    "en": "en-US",
    "ar": "ar-SA",
    "de": "de-DE",
    "es": "es-ES",
    "fr": "fr-FR",
    "hi": "hi-IN",
    "ja": "ja-JP",
    "ko": "ko-KR",
    "ru": "ru-RU",
    "sw": "sw-KE",
    "th": "th-TH",
    "tr": "tr-TR",
    "zh": "zh-CN",
}
_INTENTS = {
    "alarm": "query remove set",
    "audio": "volume_down volume_mute volume_other volume_up",
    "calendar": "query remove set",
    "cooking": "query recipe",
    "datetime": "convert query",
    "email": "addcontact query querycontact sendemail",
    "general": "greet joke quirky",
    "iot": "cleaning coffee hue_lightchange hue_lightdim hue_lightoff hue_lighton hue_lightup wemo_off wemo_on",
    "lists": "createoradd query remove",
    "music": "dislikeness likeness query settings",
    "news": "query",
    "play": "audiobook game music podcasts radio",
    "qa": "currency definition factoid maths stock",
    "recommendation": "events locations movies",
    "social": "post query",
    "takeaway": "order query",
    "transport": "query taxi ticket traffic",
    "weather": "query",
}
LABELS = tuple(f"{scenario}_{action}" for scenario, actions in _INTENTS.items() for action in actions.split())

_COLUMNS = {"id": "id", "text": "text|utt", "label": "label_text|intent|label"}
_TEXT = Wanted([_COLUMNS["id"], _COLUMNS["text"]])


@register_task("massive")
class Massive(CrossLingualTask):
    """60 intents of a voice assistant: train in English, test in 13 languages."""

    languages = LANGUAGES
    hints = ("massive",)
    defaults = {"model": MULTILINGUAL_MINILM, "lr": 1e-4, "ranking": "per-class"}
    guesses = ("lr",)

    def read(self, source: Source, split: str, language: str) -> Examples:
        return classified(_find_table(source, split, language, _TEXT.with_more([_COLUMNS["label"]])), LABELS)

    def read_text(self, source: Source, language: str) -> Table:
        return _find_table(source, "train", language, _TEXT)


def _find_table(source: Source, split: str, language: str, wanted: Wanted) -> Table:
    locale = LANGUAGES[language]
    if not source.is_local:  # Amazon's own repository needs a script, which `datasets` no longer runs
        config = locale if language == "zh" else language
        return read_hub_table("mteb/amazon_massive_intent", config, split, wanted).renamed(**_COLUMNS)
    path = source.find(f"{locale}.jsonl", f"{language}/{split}.csv", where_to_get="https://github.com/alexa/massive")
    if path.name.startswith(split):
        return source.read(path, wanted).renamed(**_COLUMNS)
    if split == "train" or path not in source.kept:  # one file holds all the splits
        source.kept[path] = source.read(path, wanted.with_more(["partition"]))
    table = source.kept[path]
    return table.where([partition == split for partition in table.columns["partition"]]).renamed(**_COLUMNS)
