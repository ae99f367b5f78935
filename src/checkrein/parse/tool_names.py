"""What a tool's name says that it does. These are guesses, and lean towards asking."""

import re
from typing import Literal

Change = Literal["write", "destroy", "spend"]

_READING = {"browse", "describe", "fetch", "find", "get", "list", "lookup", "read", "search", "show", "view"}
_READING |= {"retrieve"}

_VERBS: list[tuple[Change, str | None, str]] = [
    ("destroy", "delete", "cancel clear delete destroy drop erase purge remove revoke trash truncate wipe"),
    (
        "destroy",
        None,
        "del deprovision flush flushall flushdb kill nuke prune reset rm rmdir teardown terminate",
    ),
    ("destroy", None, "decommission deregister discard evict expunge forget hdel uninstall unregister"),
    ("spend", "pay", "buy charge pay purchase refund transfer withdraw"),
    ("spend", "book", "book reserve"),
    ("write", "send", "forward notify post publish reply send"),
    ("write", "create", "create make save schedule write"),
    ("write", "change", "change edit modify move patch rename replace reschedule set update"),
    ("write", "add", "add append insert invite"),
    ("write", "share", "grant share"),
    ("write", "download", "download"),
    ("write", "run", "exec execute run"),
    ("write", "submit", "submit"),
    ("write", None, "accept ack apply approve archive assign claim close commit confirm copy deploy disable"),
    ("write", None, "enable generate increment install invoke lock mark merge pop push put reject restart"),
    ("write", None, "rotate sell sign start stop store sync toggle trigger unlock upload upsert"),
    ("write", None, "activate deactivate downgrade exchange freeze rebuild reindex renew resume return"),
    ("write", None, "subscribe suspend unfreeze unsubscribe upgrade"),
    ("write", None, "attach detach dismiss finalize join leave manage pause rebase reboot recreate"),
    ("write", None, "reopen restore revert unarchive unassign"),
]
_ACTING = {verb: (effect, intent) for effect, intent, verbs in _VERBS for verb in verbs.split()}
_MONEY = {"funds", "money", "payment", "transaction"}
_PAPERS = {"link", "method", "note", "page", "reminder", "request", "terms"}  # `create_payment_link`
_SECOND_ACTION = {"and", "or", "then"}
_NEVER_NOUNS = {
    "create",
    "delete",
    "destroy",
    "erase",
    "execute",
    "purge",
    "remove",
    "replace",
    "send",
    "wipe",
}
# What is easily put back once it is removed.
_PUT_BACK = {
    "assignee",
    "breakpoint",
    "console",
    "highlight",
    "label",
    "reaction",
    "reviewer",
    "selection",
}


def words_of(name: str) -> list[str]:
    """`sendEmail`, `send_email` and `send-email` all give `send`, `email`."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_a-zA-Z]+", name)]


def is_acting(word: str) -> bool:
    return word in _ACTING


def is_always_verb(word: str) -> bool:
    return word in _NEVER_NOUNS


def says_read(name: str) -> bool:
    """Whether its first verb reads. In `get_refund_status` and `list_trash`, the later word is a noun."""
    own = words_of(name.rpartition("__")[2])
    verbs = [word for word in own if word in _ACTING or word in _READING]
    if not verbs or verbs[0] in _ACTING or not _SECOND_ACTION.isdisjoint(own):
        return False
    if verbs == ["list"] and "list" not in (own[0], own[-1]) and not own[-1].endswith("s"):
        return False  # `mailing_list_signup`
    return _NEVER_NOUNS.isdisjoint(own) and "as" not in own[: own.index(verbs[0])]  # `flag_as_read`


def side_effect(name: str) -> tuple[Change, str | None]:
    """The effect and the intent group of a tool that is not a read."""
    words = words_of(name)
    actions = [
        _ACTING[word] for word in words if word in _ACTING and not (word == "drop" and "drag" in words)
    ]
    destroying = [action for action in actions if action[0] == "destroy"]
    effect, intent = next(iter(destroying + actions), ("write", None))
    if effect == "write" and intent and not _MONEY.isdisjoint(words) and words[-1] not in _PAPERS:
        return "spend", "change" if intent == "change" else "pay"
    return effect, intent


def effect_of(name: str) -> Literal["read", "write", "destroy"]:
    """For a tool that has no manifest. Only its own name counts, not that of its server."""
    if says_read(name):
        return "read"
    words = words_of(name.rpartition("__")[2])
    return (
        "destroy" if side_effect(" ".join(words))[0] == "destroy" and _PUT_BACK.isdisjoint(words) else "write"
    )
