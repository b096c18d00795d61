"""Named tokens, on both databases."""

import pytest

from steplens import InputError
from steplens.store.tokens import token_key


def test_a_token_is_found_until_it_is_revoked_and_its_name_is_then_free(store):
    first = token_key(store.tokens.add("nightly", "recorder"))
    assert (store.tokens.find(first).role, store.tokens.find(token_key("another"))) == ("recorder", None)
    with pytest.raises(InputError, match="already"):
        store.tokens.add("nightly", "editor")
    assert [token.role for token in store.tokens.active()] == ["recorder"]

    store.tokens.revoke("nightly")
    assert (store.tokens.find(first), store.tokens.exist(), store.tokens.exist(or_revoked=True)) == (None, False, True)
    second = token_key(store.tokens.add("nightly", "reader"))
    assert (store.tokens.find(first), store.tokens.find(second).role) == (None, "reader")
