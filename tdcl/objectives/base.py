"""What an objective is."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from tdcl.config.registry import Component, Registry
from tdcl.data.examples import Examples
from tdcl.data.predictions import Predictions
from tdcl.data.soft_labels import SoftLabels
from tdcl.data.tokenising import tokenize
from tdcl.data.tokens import Encoded
from tdcl.errors import UserError, excerpt
from tdcl.objectives.signals import Signals, Tensor
from tdcl.sampling import Rows
from tdcl.tables.bad_rows import read_rows, refuse_bad_rows
from tdcl.tables.table import Table

T = TypeVar("T")
Targets = Mapping[str, Tensor]

_ALSO_OFFERED = {"classes": "class-counts", "answers": "verdicts", "probabilities": "sureness"}


@dataclass(frozen=True, kw_only=True)
class Labels:
    """A label column once read: `positions` in `names` or in the choices, or else `targets`."""

    positions: Sequence[int] | None = None
    targets: Any = None
    names: Sequence[str] = ()
    answer_format: str = "auto"


@dataclass(frozen=True, kw_only=True)
class LabelColumn:
    """A label column as a user's table has it. `earlier` is what the training table or the model has settled.

    `more_names` has any further label columns, and `text_names` those of the texts. `choices` and `parts` are as in
    `Examples`. `is_stated` says that the user or a trained model named the objective.
    """

    table: Table
    name: str
    more_names: Sequence[str] = ()
    text_names: Sequence[str] = ()
    is_stated: bool = False
    choices: Sequence[Sequence[str]] | None
    parts: Sequence[Any] | None = None
    earlier: Labels

    @property
    def title(self) -> str:
        return "the label column" if "|" in self.name else f"column {self.name!r}"

    def read(self, read: Callable[..., T], *columns: Iterable[Any], subject: str | None = None) -> list[T]:
        """What `read` makes of each row's cells. Those for which it raises ValueError are bad rows."""
        values, faults = read_rows(read, *columns, subject=subject or self.title)
        refuse_bad_rows(faults, self.table.place)
        return list(values.values())

    def parse(self, convert: Callable[[str], T], expected: str) -> list[T]:
        """Converts each cell's text, which should be what `expected` describes."""
        texts = self.table.texts(self.name)
        values, faults = read_rows(convert, texts)
        reasons = {row: f"{self.title} holds {excerpt(texts[row])}, not {expected}. Correct it." for row in faults}
        refuse_bad_rows(reasons, self.table.place)
        return list(values.values())


@dataclass(frozen=True)
class OutputScale:
    """A new head's outputs are multiplied by `spread`, and then have `centre` added."""

    centre: NDArray[Any]
    spread: float = 1.0


class Objective(Component):
    """What is learnt. Everything that depends on the kind of label is here.

    `offers` names what its predictions hold, for metrics to read: "answers" that are right or wrong, "classes"
    that all examples share, "probabilities", or anything else. `signals` names what `observe` gives.
    """

    head: ClassVar[str] = "AutoModelForSequenceClassification"
    metric: ClassVar[str]  # the default --best-metric
    also_shown: ClassVar[tuple[str, ...]] = ()  # metrics that every summary has
    offers: ClassVar[tuple[str, ...]] = ()
    signals: ClassVar[tuple[str, ...]] = ("loss",)
    defaults: ClassVar[Mapping[str, Any]] = {}  # of any options, over the task's
    predictions: ClassVar[type[Predictions]] = Predictions
    needs_fp32: ClassVar[bool] = True  # for the logits that `outputs` gets
    tokenizer_settings: ClassVar[Mapping[str, Any]] = {}

    # What its tables may look like
    reads_parts: ClassVar[bool] = False  # the text column goes through `read_parts`
    reads_conll: ClassVar[bool] = False
    needs_label_column: ClassVar[bool] = True
    takes_several_columns: ClassVar[bool] = False
    further_columns: ClassVar[tuple[str, ...]] = ()  # read for `arranged`, where a table has them

    fitted: Mapping[str, Any] = {}  # what `fitted_to` found, which a trained model keeps

    @classmethod
    def can_offer(cls, *wanted: str) -> bool:
        return set(wanted) <= {*cls.offers, *(_ALSO_OFFERED.get(name) for name in cls.offers)}

    @classmethod
    def fits_model(cls, config: Any) -> bool:
        """Whether a model that does not name its objective was trained for this one."""
        return False

    def arranged(self, table: Table, texts: Sequence[str], label: str) -> Table:
        """A table in another tool's layout, as the rows that this objective reads. It may lack the label column."""
        return table

    def read_parts(self, cell: Any) -> tuple[str, Any]:
        """A cell's text for people, and its entry in `Examples.parts`. A ValueError says what is wrong with it."""
        raise NotImplementedError

    def read_labels(self, column: LabelColumn) -> Labels:
        raise NotImplementedError

    def labels_lacking(self, names: Sequence[str], cells: Sequence[Any]) -> Mapping[int, str]:
        """For an objective that `reads_parts`: by row, a label in these bad rows' cells that is not among `names`."""
        return {}

    def fits(self, examples: Examples) -> bool:
        return examples.labels is None and examples.choices is None

    def check(self, examples: Examples) -> None:
        if not self.fits(examples):
            raise UserError(
                f"{examples.source} does not fit the objective {self.name}. Check --objective and --choice-columns."
            )

    def metrics_for(self, examples: Examples) -> Sequence[str]:
        """The metrics that a summary shows. The first is the default --best-metric."""
        return (self.metric, *self.also_shown)

    def head_settings(self, examples: Examples) -> dict[str, Any]:
        """Keywords for `from_pretrained`, given the training split."""
        return named_outputs(examples.label_names) if self.can_offer("class-counts") else {}

    def output_scale(self, examples: Examples) -> OutputScale | None:
        """Where a new head starts, given the training split."""
        return None

    def takes_head_start(self, examples: Examples) -> bool:
        """Whether a linear head can be fitted to these labels: classes, or guessable outputs that have a scale."""
        if examples.has_classes:
            return examples.labels is not None
        is_known = self.can_offer("numbers") or self.can_offer("label-probabilities")
        return is_known and self.can_guess() and self.output_scale(examples) is not None

    def strata(self, examples: Examples) -> Rows | None:
        """A number for each row, to stand in for its class under --ranking per-class. The easiest are often alike."""
        return None

    def commonest_output(self, train: Examples) -> list[float]:
        """A row of outputs that `predict` turns into the best answer of one who reads no text. Empty if none is."""
        return []

    def prepare_model(self, model: Any, tokenizer: Any, train: Encoded) -> None:
        """Gives a model whatever settings it must be saved with."""

    def class_names(self, config: Any) -> list[str]:
        """The classes of a trained model, from its transformers config."""
        return output_names(config) if self.can_offer("class-counts") else []

    def encode(self, examples: Examples, tokenizer: Any, max_length: int) -> Encoded:
        return Encoded(examples, tokenize(examples, tokenizer, max_length))

    def model_input(self, grid: NDArray[Any]) -> NDArray[Any]:
        """An input [sequence, token], in the shape that the head takes."""
        return grid

    def targets(self, data: Encoded, rows: Rows) -> dict[str, NDArray[Any]]:
        """What the methods below need to know about a batch. They get it as tensors."""
        targets = data.examples.targets
        return {} if targets is None else {"targets": np.array([targets[row] for row in rows.tolist()], np.float32)}

    def outputs(self, logits: Tensor, targets: Targets) -> Tensor:
        """From the head's logits, a row for each sequence or mark, to a small row for each example or mark."""
        return logits

    def loss(self, outputs: Tensor, targets: Targets) -> Tensor:
        """[example], each summed over its units."""
        raise NotImplementedError

    def observe(self, outputs: Tensor, targets: Targets) -> Signals:
        """What a teacher records: "logits" [example, class] alone, or any signals of shape [example]."""
        return {"loss": self.loss(outputs, targets)}

    def fitted_to(self, outputs: NDArray[Any], dev: Examples, metric: str) -> Self:
        """This objective, with whatever `predict` needs to have chosen on dev."""
        return self

    def output_shift(self) -> NDArray[Any] | None:
        """What to add to the outputs so that `unshifted` predicts as this does. A saved head has it built in."""
        return None

    def unshifted(self) -> Self:
        return self

    def with_fitted(self, fitted: Mapping[str, Any]) -> Self:
        other = copy.copy(self)
        other.fitted = fitted
        return other

    def predict(self, outputs: NDArray[Any], examples: Examples) -> Predictions:
        raise NotImplementedError

    @classmethod
    def can_guess(cls) -> bool:
        """Whether it has the next three methods, and its `targets` give any `soft_labels`."""
        return cls.guesses is not Objective.guesses

    def guesses(self, outputs: NDArray[Any], examples: Examples) -> SoftLabels:
        """What another model can learn from these outputs, which have any `output_shift` built in."""
        raise NotImplementedError

    def soft_labels_of(self, examples: Examples) -> SoftLabels:
        """The examples' own labels, in the same form."""
        raise NotImplementedError

    def likeliest_labels(self, guesses: SoftLabels, examples: Examples) -> Labels:
        raise NotImplementedError

    def answer_types(self) -> dict[str, Any]:
        """The columns that tdcl-predict adds, if it offers no "probabilities", each as float, list or None for text."""
        return {"prediction": None}

    def answers(self, predictions: Predictions, examples: Examples) -> Iterable[Sequence[Any]]:
        """Those columns' cells, by row."""
        return zip(predictions.table()["prediction"])


def has_head(config: Any, head: str) -> bool:
    """Whether a model was saved with the head of this Auto class."""
    return any(architecture.endswith(head.removeprefix("AutoModel")) for architecture in config.architectures or ())


def named_outputs(names: Sequence[str]) -> dict[str, Any]:
    """Keywords for `from_pretrained`."""
    return {"id2label": dict(enumerate(names)), "label2id": {name: number for number, name in enumerate(names)}}


def output_names(config: Any) -> list[str]:
    return [config.id2label[number] for number in range(config.num_labels)]


OBJECTIVES = Registry("objective", Objective)
register_objective = OBJECTIVES.register
