"""A tag for each word. The model answers at the word's first token."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tdcl.data.dealing import rarest_classes
from tdcl.data.examples import Examples
from tdcl.data.labels import label_key
from tdcl.data.predictions import ClassCounts, Predictions, as_objects, optional_columns, softmax
from tdcl.data.ragged import offsets_of
from tdcl.data.soft_labels import SoftLabels
from tdcl.data.tag_layouts import SENTENCE_COLUMNS, from_spans, from_word_rows, split_to_fit
from tdcl.data.tags import Entity, Scheme, spelt_as, tag_names, tags_for, tags_in
from tdcl.data.tokens import Encoded, Marks, Tokens
from tdcl.data.words import AT_PUNCTUATION, FINELY, located, splitting_of, words_in
from tdcl.errors import UserError
from tdcl.objectives.base import LabelColumn, Labels, Targets, has_head, register_objective
from tdcl.objectives.per_token import PerToken, by_example
from tdcl.objectives.signals import Tensor
from tdcl.sampling import Rows
from tdcl.tables.bad_rows import read_rows
from tdcl.tables.table import Table

_TAG_COLUMN = "labels|tags|ner_tags|label|tag|ner_tag|entities|spans"

# A larger chunk's lists live long enough to set off full garbage collections, each of which walks the whole dataset.
_CHUNK = 128


@dataclass(frozen=True, kw_only=True, eq=False)
class Taggings(Predictions):
    """`predicted` and `gold` hold each sentence's tags, and `names` the kinds of entity.

    `tallies` is [example, kind, 3]: the entities that are due, those that were given, and those that were right.
    Where the tags mark no entities, it counts words, and each tag is a kind.
    """

    has_one_answer = False

    tallies: NDArray[np.int32] | None = None

    @classmethod
    def of(
        cls,
        ids: Sequence[str],
        predicted: Sequence[list[str]],
        gold: Sequence[list[str]] | None,
        tags: Sequence[str] = (),
    ) -> "Taggings":
        """`tags` are all that the model can give, by default those of `gold`."""
        if gold is None:
            return cls(ids=ids, predicted=as_objects(predicted))
        scheme = Scheme(tags or {tag for sentence in gold for tag in sentence})
        counted = scheme.entities_in if scheme.marks_entities else _single_words
        found = {tag for sentence in (*predicted, *gold) for tag in sentence}
        kinds = sorted({entity.kind for tag in found for entity in counted([tag])})
        positions = {kind: position for position, kind in enumerate(kinds)}
        tallies = np.zeros((len(ids), len(kinds), 3), np.int32)
        for row, (given_tags, due_tags) in enumerate(zip(predicted, gold, strict=True)):
            given, due = set(counted(given_tags)), set(counted(due_tags))
            for column, entities in enumerate([due, given, due & given]):
                for entity in entities:
                    tallies[row, positions[entity.kind], column] += 1
        return cls(ids=ids, predicted=as_objects(predicted), gold=as_objects(gold), names=kinds, tallies=tallies)

    @cached_property
    def class_counts(self) -> ClassCounts:
        assert self.tallies is not None
        return ClassCounts(*self.tallies.sum(axis=0).T)

    def table(self, *, all_probabilities: bool = False) -> dict[str, Any]:
        return super().table() | ({} if self.gold is None else {"correct": self.correct.astype(np.int8)})

    def _spelt(self, values: NDArray[Any]) -> list[list[str]]:
        return values.tolist()

    @classmethod
    def from_table(cls, table: Mapping[str, Sequence[Any]], names: Sequence[str]) -> "Taggings":
        taggings = cls.of(list(map(str, table["id"])), table["prediction"], table.get("label"), names)
        return replace(taggings, **optional_columns(table))


def _single_words(tags: Sequence[str]) -> list[Entity]:
    return [Entity(tag, place, place + 1) for place, tag in enumerate(tags)]


@register_objective("token-classification")
class TokenClassification(PerToken):
    """A tag for each word, such as the BIO tags of named entities."""

    head = "AutoModelForTokenClassification"
    metric = "entity-f1"
    offers = ("tags", "class-counts", "verdicts", "sureness")
    defaults = {
        "text_columns": ("tokens|words|text|token|word",),
        "label_column": _TAG_COLUMN,
    }
    predictions = Taggings
    tokenizer_settings = {"add_prefix_space": True}  # or RoBERTa would read each word as the middle of another
    reads_conll = True
    further_columns = (*SENTENCE_COLUMNS, _TAG_COLUMN)  # in prediction too, tags show how a text is split

    @classmethod
    def fits_model(cls, config: Any) -> bool:
        return has_head(config, cls.head)

    def arranged(self, table: Table, texts: Sequence[str], label: str) -> Table:
        text, tags = texts[0], [name for name in dict.fromkeys([label, _TAG_COLUMN]) if name in table.columns]
        if label in tags:
            table = from_spans(table, text, label, self.fitted.get("splitting", FINELY))
        table = from_word_rows(table, text, tags)
        return split_to_fit(table, text, tags[0]) if tags else table

    def read_parts(self, cell: Any) -> tuple[str, list[str]]:
        words = words_in(cell, self.fitted.get("splitting", AT_PUNCTUATION))
        if not words:
            raise ValueError("has no words. Fill it in or remove the row")
        return " ".join(words), words

    def read_labels(self, column: LabelColumn) -> Labels:
        source, names = column.table.source, column.earlier.names
        tags = column.read(tags_for, column.parts or (), column.table.columns[column.name])
        if names:
            return Labels(targets=spelt_as(names, source, tags), names=names)
        return Labels(targets=tags, names=tag_names(source, tags))

    def labels_lacking(self, names: Sequence[str], cells: Sequence[Any]) -> Mapping[int, str]:
        tags, _ = read_rows(tags_in, cells)
        scheme = Scheme({*names, *chain.from_iterable(tags.values())} - {""})
        kinds = {"", *(label_key(scheme.meaning(name)[1]) for name in names)}
        return {row: tag for row in tags for tag in tags[row] if label_key(scheme.meaning(tag)[1]) not in kinds}

    def metrics_for(self, examples: Examples) -> Sequence[str]:
        return (self.metric,) if Scheme(examples.label_names).marks_entities else ("word-accuracy",)

    def fits(self, examples: Examples) -> bool:
        return super().fits(examples) and examples.parts is not None

    def strata(self, examples: Examples) -> Rows:
        return rarest_classes(examples)

    def commonest_output(self, train: Examples) -> list[float]:
        counts = Counter(chain.from_iterable(train.targets))
        return np.log1p([counts[name] for name in train.label_names]).tolist()

    def encode(self, examples: Examples, tokenizer: Any, max_length: int) -> Encoded:
        """A sentence that is too long becomes several sequences, so that every word is learnt and tagged."""
        assert examples.parts is not None
        if not tokenizer.is_fast:
            raise UserError("Tags need a tokenizer that knows its words. Choose a --model that has a tokenizer.json.")
        sequences, counts, places = [], [], []
        for start in range(0, len(examples), _CHUNK):
            chunk = list(examples.parts[start : start + _CHUNK])
            encodings = tokenizer(chunk, is_split_into_words=True, truncation=False, verbose=False).encodings
            for words, encoding in zip(chunk, encodings, strict=True):
                windows = list(_windows(words, encoding, tokenizer, max_length))
                offsets = offsets_of([len(window) for window in windows])
                sequences += [np.array(window.ids, np.int32) for window in windows]
                places.append(
                    np.concatenate([_first_tokens(w) + offset for w, offset in zip(windows, offsets, strict=False)])
                )
                counts.append(len(windows))
        positions = {name: position for position, name in enumerate(examples.label_names)}
        labels = ([positions.get(tag, 0) for tag in tags] for tags in examples.targets or examples.parts)
        return Encoded(examples, Tokens.of(sequences, counts), Marks.of(places, labels))

    def targets(self, data: Encoded, rows: Rows) -> dict[str, NDArray[Any]]:
        guesses = data.examples.soft_labels
        return super().targets(data, rows) | ({"shares": guesses[rows]} if guesses else {})

    def totals(self, outputs: Tensor, targets: Targets) -> Tensor:
        from torch.nn.functional import cross_entropy

        losses = cross_entropy(outputs, targets.get("shares", targets["labels"]), reduction="none")
        return by_example(losses, outputs.argmax(1) != targets["labels"], targets)

    def fitted_to(self, outputs: NDArray[Any], dev: Examples, metric: str) -> Self:
        """New texts are to be split into words as these were."""
        assert dev.parts is not None
        return self.with_fitted({"splitting": splitting_of(dev.parts)})

    def predict(self, outputs: NDArray[Any], examples: Examples) -> Taggings:
        starts, sentences = _word_offsets(examples)[:-1], _sentences(outputs.argmax(axis=1), examples)
        taggings = Taggings.of(examples.ids, sentences, examples.targets, examples.label_names)
        return replace(taggings, sureness=np.multiply.reduceat(softmax(outputs).max(axis=1), starts))

    def guesses(self, outputs: NDArray[Any], examples: Examples) -> SoftLabels:
        return SoftLabels.of(softmax(outputs), offsets=_word_offsets(examples))

    def soft_labels_of(self, examples: Examples) -> SoftLabels:
        positions = {name: position for position, name in enumerate(examples.label_names)}
        tags = np.array([positions.get(tag, 0) for tag in chain.from_iterable(examples.targets)])
        return SoftLabels.certain(tags, len(positions), _word_offsets(examples))

    def likeliest_labels(self, guesses: SoftLabels, examples: Examples) -> Labels:
        return Labels(targets=_sentences(guesses.likeliest, examples))

    def answer_types(self) -> dict[str, Any]:
        return {"prediction": list, "entities": None}

    def answers(self, predictions: Predictions, examples: Examples) -> Iterable[Sequence[Any]]:
        scheme = Scheme(examples.label_names)
        for tags, words in zip(predictions.predicted, examples.parts or (), strict=True):
            text, places = located(words)
            entities = []
            for entity in scheme.entities_in(tags):
                start, end = places[entity.start][0], places[entity.end - 1][1]
                entities.append({"text": text[start:end], **entity._asdict(), "start_char": start, "end_char": end})
            yield tags, entities


def _word_offsets(examples: Examples) -> Rows:
    return offsets_of(list(map(len, examples.parts or ())))


def _sentences(positions: Rows, examples: Examples) -> list[list[str]]:
    tags = np.array(examples.label_names, dtype=object)[positions]
    return [row.tolist() for row in np.split(tags, _word_offsets(examples)[1:-1])]


def _windows(words: Sequence[str], encoding: Any, tokenizer: Any, max_length: int) -> Iterator[Any]:
    """Encodings that fit, and in which every word has a token."""
    sizes = np.bincount([word for word in encoding.word_ids if word is not None], minlength=len(words))
    if len(encoding) <= max_length and sizes.all():
        yield encoding
        return
    stand_in = tokenizer.unk_token or "?"  # for a word that the tokenizer drops, such as a zero-width space
    words = [word if size else stand_in for word, size in zip(words, sizes, strict=True)]
    sizes[sizes == 0] = len(tokenizer.tokenize(stand_in))
    ends, room, start = sizes.cumsum(), max_length - tokenizer.num_special_tokens_to_add(), 0
    while start < len(words):
        stop = max(start + 1, int(np.searchsorted(ends, ends[start] - sizes[start] + room, "right")))
        window = tokenizer(words[start:stop], is_split_into_words=True, truncation=True, max_length=max_length)
        yield window.encodings[0]
        start = stop


def _first_tokens(encoding: Any) -> Rows:
    words = np.array([-1 if word is None else word for word in encoding.word_ids])
    return np.flatnonzero((words >= 0) & (np.diff(words, prepend=-1) != 0))
