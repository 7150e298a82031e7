"""From a split's texts to its tokens."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdcl.data.examples import Examples
from tdcl.data.ragged import offsets_of
from tdcl.data.tokens import Tokens
from tdcl.data.word_pieces import reads_word_by_word, word_by_word
from tdcl.sampling import Rows

_ROWS_PER_CALL = 2048

# Token ids and type ids end to end, and each sequence's length and whether it was cut.
_Part = tuple[NDArray[np.int32], NDArray[np.uint8] | None, Rows, NDArray[np.bool_]]


def tokenize(examples: Examples, tokenizer: Any, max_length: int) -> Tokens:
    encode = partial(_encode, tokenizer, max_length)
    ids, type_ids, lengths, cut = zip(*map(encode, _sequences(examples)), strict=True)
    counts = np.ones(len(examples), np.int64) if examples.choices is None else list(map(len, examples.choices))
    first_sequence = offsets_of(counts)
    return Tokens(
        ids=np.concatenate(ids),
        type_ids=None if type_ids[0] is None else np.concatenate(type_ids),
        offsets=offsets_of(np.concatenate(lengths)),
        first_sequence=first_sequence,
        num_cut=int(np.logical_or.reduceat(np.concatenate(cut), first_sequence[:-1]).sum()),
    )


def _sequences(examples: Examples) -> Iterator[list[list[str]]]:
    """The tokenizer's arguments, a chunk at a time, since its output is many times larger than ours."""
    for start in range(0, len(examples), _ROWS_PER_CALL):
        part = slice(start, start + _ROWS_PER_CALL)
        texts = list(examples.texts[part])
        if examples.choices is not None:
            choices = examples.choices[part]
            repeated = [text for text, options in zip(texts, choices, strict=True) for _ in options]
            yield [repeated, list(chain.from_iterable(choices))]
        else:
            yield [texts] if examples.pairs is None else [texts, list(examples.pairs[part])]


def _is_plain(tokenizer: Any) -> bool:
    """Whether transformers would only hand the texts to the tokenizers library."""
    from transformers import PreTrainedTokenizerFast

    return all(
        getattr(type(tokenizer), name) is getattr(PreTrainedTokenizerFast, name)
        for name in ("__call__", "_encode_plus")
    )


def _encode(tokenizer: Any, max_length: int, texts: list[list[str]]) -> _Part:
    ask = partial(tokenizer, truncation=True, return_attention_mask=False)
    is_plain = _is_plain(tokenizer)
    is_by_word = is_plain and len(texts) == 1 and reads_word_by_word(tokenizer)
    # A plain tokenizer's backend can skip the offsets, once a call has set it up as transformers would.
    encoded = ask(*(column[:1] if is_plain else column for column in texts), max_length=max_length)
    if is_by_word:
        ids, lengths = word_by_word(tokenizer, texts[0], max_length)
        types: Any = [bytes(len(ids))]
    else:
        sequences, types = encoded["input_ids"], encoded.get("token_type_ids")
        if is_plain:
            inputs = texts[0] if len(texts) == 1 else list(zip(*texts, strict=True))
            encodings = tokenizer.backend_tokenizer.encode_batch_fast(inputs)
            sequences, types = [it.ids for it in encodings], (it.type_ids for it in encodings)
        ids, lengths = np.fromiter(chain.from_iterable(sequences), np.int32), np.fromiter(map(len, sequences), np.int64)
    cut = lengths == max_length
    if cut.any():  # a full sequence was cut only if it can grow
        longer = ask(*(list(compress(column, cut)) for column in texts), max_length=max_length + 1)["input_ids"]
        cut[cut.copy()] = [len(sequence) > max_length for sequence in longer]
    type_ids = np.fromiter(chain.from_iterable(types), np.uint8) if "token_type_ids" in encoded else None
    return ids, type_ids, lengths, cut
