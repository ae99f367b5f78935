import unicodedata

import pytest

from checkrein.spec.languages import CODES, builtin_intents, language, languages

TABLES = ("actions", "things", "kinds", "grammar", "participles", "hints")


@pytest.mark.parametrize("code", CODES)
def test_a_language_has_every_intent_and_the_lists_that_refuse_or_quote(code):
    english, pack = language("en"), language(code)
    assert pack.actions.keys() == english.actions.keys()
    assert pack.things.keys() == english.things.keys()
    assert all(pack.actions.values())
    assert all(pack.grammar[name] for name in ("negations", "retractions", "corrections", "introductions"))
    assert pack.grammar.keys() >= {"dots", "not_dots", "forward_marks", "reply_marks", "header_fields"}


@pytest.mark.parametrize("table", TABLES)
def test_no_language_has_a_list_that_english_does_not_explain(table):
    explained = {*getattr(language("en"), table), "verb_endings"}
    for pack in languages():
        assert getattr(pack, table).keys() <= explained


@pytest.mark.parametrize("table", TABLES)
def test_entries_are_lower_case_and_listed_once(table):
    for pack in languages():
        for entries in getattr(pack, table).values():
            assert len(set(entries)) == len(entries)
            assert entries == [unicodedata.normalize("NFC", " ".join(e.lower().split())) for e in entries]


def test_built_in_intents_are_the_actions_and_things():
    assert {"send", "delete", "pay", "file"} <= builtin_intents()
    assert "channel" not in builtin_intents()
