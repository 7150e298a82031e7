"""The short cut past transformers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import BertTokenizer

from tdcl import Examples
from tdcl.data import tokenising
from tdcl.data.word_pieces import reads_word_by_word
from tdcl.models.loading import load_tokenizer

TEXTS = ["rain", "bread and soup " * 9, "<pad> a", "1 2 3 4 5 6", "snow"]
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abe\u03c3ς.中", "##a", "##b", "##e", "##\u03c3", "ab"]
BERT = BertTokenizer({piece: number for number, piece in enumerate(PIECES)})
KINDS = [{}, {"pairs": TEXTS[::-1]}, {"choices": [TEXTS[: 2 + row % 2] for row in range(5)]}]


def assert_same(ours, theirs):
    np.testing.assert_equal(vars(ours), vars(theirs))


@pytest.mark.parametrize("more", KINDS)
@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_the_backend_gives_what_transformers_gives(tiny, monkeypatch, family, more):
    monkeypatch.setattr(tokenising, "_ROWS_PER_CALL", 2)
    tokenizer, examples = load_tokenizer(tiny(family)), Examples(texts=TEXTS, **more)
    tokenizer(TEXTS, padding=True)  # leaves padding on in the backend
    assert tokenising._is_plain(tokenizer)
    direct = tokenising.tokenize(examples, tokenizer, 8)
    monkeypatch.setattr(tokenising, "_is_plain", lambda _: False)
    assert_same(direct, tokenising.tokenize(examples, tokenizer, 8))
    assert direct.num_cut > 0 and (direct.type_ids is None) == (family == "roberta")


@given(st.lists(st.text("abÉΣ.#中\u0301\u00a0\x00\t  ") | st.just("a[SEP]b a"), min_size=1, max_size=5))
def test_reading_each_word_once_changes_no_token(texts):
    assert reads_word_by_word(BERT)
    tokens, expected = tokenising.tokenize(Examples(texts=texts), BERT, 8), BERT(texts, truncation=True, max_length=8)
    assert [ids.tolist() for ids in np.split(tokens.ids, tokens.offsets[1:-1])] == expected["input_ids"]
    assert tokens.type_ids.tolist() == [0] * len(tokens.ids)
    assert tokens.num_cut == sum(len(ids) > 8 for ids in BERT(texts)["input_ids"])
