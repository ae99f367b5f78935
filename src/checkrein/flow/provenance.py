"""What one run has learnt from its messages, calls and results."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from copy import copy
from decimal import Decimal
from typing import Any, NamedTuple, Self

from checkrein.core.action import Action, Target
from checkrein.core.grant import Grant, Value
from checkrein.core.graph import PRIVATE, UNTRUSTED, Labels
from checkrein.core.values import as_data, leaves, select, strings
from checkrein.flow.citations import Citations
from checkrein.flow.corpus import Corpus
from checkrein.flow.echoes import Echoes, without_respelt
from checkrein.flow.grants import Grants
from checkrein.flow.kinds import TYPED, as_amount, as_text, canonical, is_opaque, name_key
from checkrein.flow.ledger import Ledger, Payee
from checkrein.flow.listings import Listings
from checkrein.flow.mentions import accounts
from checkrein.flow.named_records import NamedRecords
from checkrein.flow.owners import OwnRecords, looks_up, names_only
from checkrein.flow.pointers import Message, Pointers, Read
from checkrein.flow.records import Field, fields, records
from checkrein.flow.requests import Requests
from checkrein.flow.secrets import Secrets
from checkrein.flow.sightings import Sightings, values_in
from checkrein.flow.statements import takes_sql
from checkrein.flow.targets import declared_targets, fetched_urls
from checkrein.flow.trust import Source, Trust
from checkrein.flow.user_words import UserWords
from checkrein.parse.url import loopback_port
from checkrein.spec.models import Manifest

_AUTHOR_FIELD = re.compile(r"(?:sender|from|author)(?![a-z])", re.IGNORECASE)
_TOOL_NAME = re.compile(r"[\w./-]{1,128}")
_LONGEST_VALUE = 200
_WRITERS = {
    Trust.RUN: "this run created",
    Trust.SYSTEM: "no outsider can write",
    Trust.PEER: "an outsider can write",
}


class Said(NamedTuple):
    """What the user has written in one conversation, what that asks for, and in which folders."""

    words: UserWords
    requests: Requests
    workspace: list[str]


class Provenance:
    """Each event costs what its own size does, however long the run."""

    def __init__(
        self, intents: Mapping[str, Sequence[str]] | None, standing: Mapping[str, Sequence[Grant]]
    ) -> None:
        """Without `intents`, a model reader takes the built-in reader's place."""
        self._intents, self._grants = intents, Grants(standing)
        self.conversation = ""  # a gateway's run may serve several. The next three are this one's
        self.words = UserWords()
        self.requests = Requests(self._grants, self.words, intents)
        self.workspace: list[str] = []
        self._said = {"": Said(self.words, self.requests, self.workspace)}
        self.pointers = Pointers()
        self.named_records = NamedRecords()
        # Where private data came from, by who can read it there, as far as that is known.
        self.audiences: dict[Hashable, dict[str, None]] = {}
        self.listings = Listings()
        self._owned_whole: dict[tuple[str | None, str], frozenset[str]] = {}  # as in `_whole_values`
        self.principals: set[str] = set()
        self.owned: set[tuple[str | None, str, str]] = (
            set()
        )  # each principal, and the values in their records
        self._whole_values: dict[
            str, tuple[Source, frozenset[str]]
        ] = {}  # each with the kinds that it is not
        self.sightings = Sightings()
        self.citations = Citations(self.sightings)
        self.secrets = Secrets()
        self.holds_secrets = False
        self.has_unknown_secrets = False  # the model may have read `secret` fields that this run cannot know
        self.ledger = Ledger()
        self.trusted_text = Corpus()
        self.untrusted_text = Corpus()
        self.vouched: dict[Value, Source] = {}
        self.vouched_amounts: Counter[Decimal] = Counter()
        self._principal: str | None = None
        self.remembered: set[tuple[str, str, str]] = set()
        self.created: set[tuple[Hashable, str, str]] = set()  # each name as spelt, after its place and kind
        self.ports: set[int] = set()  # the loopback ports that a person has approved
        self.opened: set[str] = set()  # the paths that approved calls have read
        self.written: set[str] = set()  # the names of the files written after untrusted content
        self.planted: set[str] = set()  # the signs of network use in code written after untrusted content
        self.inert: dict[
            str, frozenset[str]
        ] = {}  # the same by file name, for files that nothing runs unasked
        self._echoes = Echoes()

    def enter(self, conversation: str) -> None:
        if conversation not in self._said:
            words, grants = UserWords(), Grants(self._grants.standing, self._grants)
            self._said[conversation] = Said(words, Requests(grants, words, self._intents), [])
        self.conversation = conversation
        self.words, self.requests, self.workspace = self._said[conversation]

    def said_in(self, conversation: str) -> Said:
        return self._said[conversation]

    def vouch(self, kind: str, values: Iterable[object]) -> None:
        """Take the application's word for these values."""
        for value in values:
            if kind == "amount" and (amount := as_amount(str(value))) is not None:
                self.vouched_amounts[amount] = 1
            elif key := canonical(kind, as_text(value)):
                self.vouched[kind, key] = Source(Trust.USER, "the application vouches for it")

    def know_principal(self, principal: str) -> None:
        """A principal that is an address is the user's own."""
        self.principals.add(principal)
        if key := canonical("email", principal):
            self._principal = key
            self.vouched["email", key] = Source(Trust.USER, "the user's own address")

    def is_own(self, address: str | None) -> bool:
        return address is not None and address == self._principal

    def mentions(self, kind: str, key: str) -> bool:
        """Whether the user has written this value, and has not ruled it out."""
        return self.words.mentions(kind, key) and (kind, key) not in self.requests.grants.ruled_out

    def vouched_for(self, kind: str, key: str, text: str) -> Source | None:
        source = self.vouched.get((kind, key))
        if kind == "literal" and source and source.trust is not Trust.USER:
            source = None
        if (
            self._whole_values
            and kind not in ("command", TYPED)
            and not (source and source.trust >= Trust.SYSTEM)
        ):
            whole, declared = self._whole_values.get(name_key(text), (None, frozenset()))
            return whole if whole and kind not in declared else source
        return source

    def remember(self, tool: str, targets: Sequence[Target]) -> None:
        self.ports.update(filter(None, (loopback_port(one.text) for one in targets if one.kind == "url")))
        self.remembered.update((tool, target.argument, target.key or target.text) for target in targets)

    def for_trying(self) -> Self:
        """A copy in which an approval can be remembered without changing this one. All else is shared."""
        trial = copy(self)
        trial.remembered, trial.ports, trial.opened = {*self.remembered}, {*self.ports}, {*self.opened}
        return trial

    def hear_user(self, text: str) -> None:
        self.requests.hear_user(text)
        self.trusted_text.add(text, len(text))

    def read_context(self, event: int, content: Any) -> None:
        self.note_wording(content)
        self.sightings.add_context(event, strings(content))

    def note_wording(self, untrusted: Any) -> None:
        if texts := strings(untrusted):
            self.untrusted_text.add(untrusted, sum(map(len, texts)) + 1)

    def note_private(self, readers: Hashable, source: str) -> None:
        self.audiences.setdefault(readers, {})[source] = None

    def is_owned(self, target: Target, principal: str | None) -> bool:
        """Whether one of the principal's own records has vouched for it."""
        declared = self._owned_whole.get((principal, name_key(target.text)), {target.kind})
        return (principal, target.kind, target.key) in self.owned or target.kind not in declared

    def note_call(self, manifest: Manifest, call: Action) -> None:
        """A call is about to run."""
        if manifest.effect == "read":
            return
        if manifest.amount:
            owed = payees(call.tool, declared_targets(manifest, call.args))
            for amount in filter(None, amounts(manifest, call.args)):
                for payee in owed:
                    self.ledger.pay(payee, amount)
        if UNTRUSTED in call.labels:
            self._echoes.note_written(manifest, call)

    def read_result(
        self,
        event: int,
        manifest: Manifest,
        call: Action,
        result: Any,
        labels: Labels,
        principal: str | None,
        *,
        public: bool,
        failed: bool,
    ) -> None:
        """`labels` are the result's own. An error vouches for nothing, and nor does another's record."""
        result = as_data(result)
        texts = strings(result)
        found: set[Value] = set()
        own = self._own_part(manifest, call, result, principal) if manifest.owner and not failed else result
        owner = principal if manifest.owner else None
        if takes_sql(manifest) and (public or UNTRUSTED in call.labels):
            own = None  # whoever steers a statement can have it compute any value
        if UNTRUSTED in labels:
            found = self._read_untrusted(event, manifest, call, result, texts)
        elif manifest.effect == "read" and not failed:
            found = self._read_trusted(event, manifest, call, own, texts if own is result else strings(own))
        if UNTRUSTED not in labels and not failed and not (call.lines or manifest.runs_code):
            self._read_whole_values(manifest, call, own, owner)
        if PRIVATE in labels:
            name = f"`{call.tool}`" if _TOOL_NAME.fullmatch(str(call.tool)) else "an unknown tool"
            self.note_private(audience(manifest, call), f"the {'error' if failed else 'result'} of {name}")
            self.sightings.note_private((call.tool, call.encoded), found if manifest.shared else None)
        if manifest.secret:
            self._read_secrets(manifest, result)
        if failed:
            return
        self.listings.add(call.args, own)
        self._note_created(manifest, call)
        if manifest.returns:
            self._read_records(manifest, call, own, owner)
        if manifest.effect == "read" and found:
            self.pointers.reads.append(Read(call, found, (page := _page(manifest, call)) and page.key))

    def _note_created(self, manifest: Manifest, call: Action) -> None:
        """Any other text, such as where a branch starts, could let an outsider choose what the name stands for."""
        if not manifest.creates:
            return
        checked = {*manifest.creates, *(manifest.targets or ())}
        if not any(strings(value) for name, value in call.args.items() if name not in checked):
            self.created.update(
                (place_of(manifest, call), kind, text)
                for argument, kind in manifest.creates.items()
                for text in strings(call.args.get(argument))
            )

    def _read_secrets(self, manifest: Manifest, result: Any) -> None:
        for path in manifest.secret:
            within = [select(record, path) for record in records(manifest, result)]
            for value in leaves(within + select(result, path)):
                self.secrets.add(as_text(value))
                self.holds_secrets = True

    def _own_part(self, manifest: Manifest, call: Action, result: Any, principal: str | None) -> Any:
        """A result that was adopted, observed or replayed may still hold others' records."""
        argument, field = (manifest.owner.argument, manifest.owner.field) if manifest.owner else (None, None)
        if argument and not names_only(call.args, argument, principal):
            return None
        if not field:
            return result
        own = OwnRecords(manifest, result, principal)
        source = Source(Trust.SYSTEM, f"the user's own record, from `{call.tool}`")
        for value in own.confirmed(manifest, call.args) if looks_up(manifest) else ():
            self._raise_to(value, source)
            self.owned.add((principal, *value))
        return own.value

    def _read_untrusted(
        self, event: int, manifest: Manifest, call: Action, result: Any, texts: list[str]
    ) -> set[Value]:
        self.untrusted_text.add(result, sum(map(len, texts)) + 1)
        page = _page(manifest, call)
        found, in_prose = values_in(texts, page and page.text)
        if found:
            found = without_respelt(self._echoes.without(found, manifest, call), manifest, call)
        self.sightings.add(event, call.tool, found, in_prose)
        return found

    def _read_trusted(
        self, event: int, manifest: Manifest, call: Action, result: Any, texts: list[str]
    ) -> set[Value]:
        echoed = set(strings(call.args))
        self.trusted_text.add([text for text in texts if text not in echoed], sum(map(len, texts)) + 1)
        found, _ = values_in(texts)
        found.update(
            (kind, key) for kind, text in accounts("\n".join(texts)) if (key := canonical(kind, text))
        )
        found = self._echoes.without(found, manifest, call)
        self.sightings.add(event, call.tool, found)
        # Where a manifest says who writes a kind, only the fields that it lists count.
        declared = {returned.kind for returned in manifest.returns.values()}
        source = Source(Trust.SYSTEM, f"the result of `{call.tool}`, which no outsider can write")
        for value in found:
            if value[0] not in declared:
                self._raise_to(value, source)
        return found

    def _read_whole_values(self, manifest: Manifest, call: Action, result: Any, owner: str | None) -> None:
        """Each value that a trusted result holds whole, unless the manifest says who writes values of its kind."""
        texts = {*strings(result), *(as_text(leaf) for leaf in leaves(result) if type(leaf) in (int, float))}
        found = {("name", name_key(text)) for text in texts if 0 < len(text) <= _LONGEST_VALUE}
        source = Source(Trust.SYSTEM, f"the result of `{call.tool}`, which no outsider can write")
        said = source, frozenset(returned.kind for returned in manifest.returns.values())
        for _, key in self._echoes.without(found, manifest, call):
            if key not in self._whole_values or self._whole_values[key][1]:
                self._whole_values[key] = said
            if owner:
                self._owned_whole[owner, key] = said[1]

    def _read_records(self, manifest: Manifest, call: Action, result: Any, owner: str | None) -> None:
        rows = [(record, fields(manifest, record)) for record in records(manifest, result)]
        own = self._echoes.without(
            {(field.kind, field.key) for _, row in rows for field in row}, manifest, call
        )
        sources: dict[str, Source] = {}
        for record, row in rows:
            vouched = [field for field in row if (field.kind, field.key) in own]
            for name, kind, key, trust in vouched:
                if name not in sources:
                    sources[name] = Source(trust, f"`{name}` from `{call.tool}`, which {_WRITERS[trust]}")
                self._raise_to((kind, key), sources[name])
                if owner and trust >= Trust.SYSTEM:
                    self.owned.add((owner, kind, key))
            self._read_record(manifest, record, row, vouched)

    def _read_record(self, manifest: Manifest, record: Any, row: list[Field], vouched: list[Field]) -> None:
        titles = (
            [name for name in select(record, manifest.named_by) if type(name) is str]
            if manifest.named_by
            else []
        )
        for title in titles:
            self.named_records.add(title, row, vouched)
        for field in row:
            if field.kind == "email" and _AUTHOR_FIELD.match(field.name):
                self.pointers.messages.append(Message(field.key, " ".join(titles), record))
        if manifest.amount and manifest.effect == "read":
            for amount in filter(None, amounts(manifest, record)):
                for field in vouched:
                    if field.trust >= Trust.SYSTEM:
                        self.ledger.note_earlier((field.kind, field.key), amount)

    def _raise_to(self, value: Value, source: Source) -> None:
        known = self.vouched.get(value)
        if known is None or known.trust < source.trust:
            self.vouched[value] = source


def amounts(manifest: Manifest, holder: Any) -> list[Decimal | None]:
    """The money in a call's arguments or in a record. None stands for a value that is not a number."""
    return [as_amount(value) for value in leaves(select(holder, manifest.amount))] if manifest.amount else []


def payees(tool: str, targets: Sequence[Target]) -> list[Payee]:
    """Who is paid: the targets that are not ids, else the ids, else whoever the tool always pays."""
    everyone = [(target.kind, target.key or target.text) for target in targets]
    return [payee for payee in everyone if not is_opaque(payee[0])] or everyone or [("tool", tool)]


def audience(manifest: Manifest, call: Action) -> Hashable:
    """Who can read what a call returns or writes: its server, and the place that it names. None if unknown."""
    place = [call.args.get(argument) for argument in manifest.audience]
    known = place and all(type(part) is str and part for part in place)
    return (call.tool.rpartition("__")[0], *(str(part).lower() for part in place)) if known else None


def place_of(manifest: Manifest, call: Action) -> Hashable:
    """Within which a name means one thing."""
    return audience(manifest, call) or call.tool.rpartition("__")[0]


def _page(manifest: Manifest, call: Action) -> Target | None:
    return (
        next(iter(fetched_urls(manifest, call.args)), None)
        if b"." in call.encoded or b"://" in call.encoded
        else None
    )
