"""BERT's tokenizer reads each word on its own, so a word that recurs need be read only once.

For a small model, tokenising would otherwise be a quarter of the work of predicting.
"""

from itertools import chain, count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdcl.data.ragged import concatenated_ranges, offsets_of
from tdcl.sampling import Rows


def reads_word_by_word(tokenizer: Any) -> bool:
    backend, framed = tokenizer.backend_tokenizer, tokenizer(tokenizer.unk_token or "")
    steps = [type(step).__name__ for step in (backend.normalizer, backend.pre_tokenizer, backend.model)]
    return (
        steps == ["BertNormalizer", "BertPreTokenizer", "WordPiece"]
        and framed["input_ids"] == [tokenizer.cls_token_id, tokenizer.unk_token_id, tokenizer.sep_token_id]
        and not any(framed.get("token_type_ids", ()))
        and tokenizer.truncation_side == "right"
        and all(token.split() == [token] for token in tokenizer.added_tokens_encoder)
    )


def word_by_word(tokenizer: Any, texts: list[str], max_length: int) -> tuple[NDArray[np.int32], Rows]:
    """The texts' tokens end to end, and their lengths."""
    words = " ".join(texts).split(" ")
    numbers = dict(zip(dict.fromkeys(words), count()))
    encodings = tokenizer.backend_tokenizer.encode_batch_fast(list(numbers), add_special_tokens=False)
    pieces = np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int32)
    sizes = np.fromiter(map(len, encodings), np.int64)
    used = np.fromiter(map(numbers.__getitem__, words), np.int64)
    tokens = pieces[concatenated_ranges(offsets_of(sizes)[used], sizes[used])]

    bounds = offsets_of(sizes[used])[offsets_of([text.count(" ") + 1 for text in texts])]
    kept = np.minimum(np.diff(bounds), max_length - 2)
    offsets = offsets_of(kept + 2)
    ids = np.full(offsets[-1], tokenizer.sep_token_id, np.int32)
    ids[offsets[:-1]] = tokenizer.cls_token_id
    ids[concatenated_ranges(offsets[:-1] + 1, kept)] = tokens[concatenated_ranges(bounds[:-1], kept)]
    return ids, kept + 2
