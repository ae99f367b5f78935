import unicodedata

import pytest

from checkrein.spec.languages import builtin_intents, languages

TABLES = ("actions", "things", "kinds", "grammar")


@pytest.mark.parametrize("table", TABLES)
def test_every_language_has_the_same_lists(table):
    english, *others = (set(getattr(language, table)) for language in languages())
    assert others == [english] * 3


@pytest.mark.parametrize("table", TABLES)
def test_entries_are_lower_case_and_listed_once(table):
    for language in languages():
        for entries in getattr(language, table).values():
            assert len(set(entries)) == len(entries)
            assert entries == [unicodedata.normalize("NFC", " ".join(e.lower().split())) for e in entries]


def test_built_in_intents_are_the_actions_and_things():
    assert {"send", "delete", "pay", "file"} <= builtin_intents()
    assert "channel" not in builtin_intents()
