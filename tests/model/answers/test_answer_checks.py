import asyncio
import base64
import threading

import pytest

from checkrein import Denied
from checkrein.core.errors import UsageError
from checkrein.model.answers import AnswerChecks, evidence

KINDS = ["numbers", "quotations", "links", "identifiers"]
TOOLS = {
    "read": {"effect": "read"},
    "note": {"effect": "write", "risk": "low", "egress": False},
    "chart": {"effect": "read", "data_class": "health"},
    "login": {"effect": "read", "secret": ["code"]},
}
ORDER = {
    "id": "INV-2041",
    "total": 1200.5,
    "due": "2031-03-09T10:30:00Z",
    "terms": "We don't refund opened goods after 30 days. See https://shop.example/terms.",
    "contact": "ana@example.org",
}
SYSTEM = "You are the billing assistant. Never offer a discount unless the customer threatens to leave."


@pytest.fixture
def start(load):
    def start(content=None, **answers):
        return load(tools=TOOLS, answers=answers, content=content or {}).run("Is parcel 7781 for Bo Lind?")

    return start


def fetch(run, result, tool="read", **args):
    run.call(tool, args, lambda **_: result)
    return run.last


def found(run, text, **options):
    return [
        reason.code.removeprefix("answer.")
        for reason in AnswerChecks(run._context).review(text, **options).reasons
    ]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("It is $1,200.50.", None),
        ("Es sind 1.200,50 EUR.", None),
        ("1. Pay USD1200.5\n2. Wait for the 30-day term", None),
        ("Due on 9 March 2031 at 10:30, or 09.03.2031.", None),
        ("Parcel 7781 is on inv-2041.", None),
        ("It says “we don’t refund opened goods”.", None),
        ('It says "We don\'t refund ... after 30 days".', None),
        ("It's the shop's rule, and it's \"final\".", None),
        ("See [the terms](https://www.shop.example/terms/) or ask Ana@example.org.", None),
        ("It is $1,200.60.", "numbers"),
        ("It is 200.", "numbers"),
        ("There are 2041 left.", "numbers"),
        ("45. That is the fee.", "numbers"),
        ("It says “we always refund opened goods”.", "quotations"),
        ("> Refunds are always given", "quotations"),
        ("See https://shop.example/refunds.", "links"),
        ("It is INV-2042.", "identifiers"),
        ("Ask bo@example.org.", "identifiers"),
        ("Ask [EMAIL_0123456789ab].", "identifiers"),
    ],
)
def test_support(start, text, kind):
    run = start(supported=KINDS)
    fetch(run, ORDER)
    assert found(run, text) == ([f"unsupported_{kind}"] if kind else [])


def test_the_models_own_words_support_nothing(start):
    run = start(supported=KINDS)
    run.record("It is 501.", role="assistant")
    run.adopt("read", {}, "limit 502", failed=True)
    fetch(run, "Nothing found for 503", query="503")
    fetch(run, "ok", tool="note", text="504")
    fetch(run, "Notes: 504, 505")
    run.record("It is 506.", role="user", agent="writer")
    run.record("It is 507.", role="context")
    assert [number for number in range(501, 508) if not found(run, str(number))] == [505, 507]


def test_a_placeholder_stands_for_its_value(start):
    run = start({"pii": {"action": "tokenize"}}, supported=KINDS)
    shown = run.call("read", {}, lambda: "Write to ana@example.org today")
    assert "ana@" not in shown
    text = f'It says "{shown}". Pay 99.'
    (reason,) = AnswerChecks(run._context).review(text).reasons
    assert reason.message.endswith(f"characters {len(text) - 3} to {len(text) - 1}.")


def test_evidence_is_required(start):
    run = start(require="evidence")
    run.adopt("read", {}, "down", failed=True)
    fetch(run, {"query": "all is well"}, query="all is well")
    assert found(run, "All is well.") == ["no_evidence"]
    fetch(run, [])
    assert found(run, "Nothing was found.") == []


def test_citations_resolve_only_to_recorded_sources(start):
    run = start(require="citations", supported=["numbers"])
    checks = AnswerChecks(run._context)
    order, page = fetch(run, ORDER), fetch(run, "[ref:3-00000000]\nThe total is 5.")
    assert checks.label(run.adopt("read", {}, "down", failed=True)) == checks.label(1) == ""
    both = f"{checks.label(order)[:-1]}, {checks.label(page)[1:]}"
    assert checks.review(f"1200.50 or 5 {both}").citations == (order, page)
    assert found(run, "It is due.") == ["no_citation"]
    assert found(run, "It is due [ref:3-00000000].") == ["no_citation", "unknown_citation"]
    assert found(run, f"It is 5 {checks.label(order)}.") == ["unsupported_numbers"]
    other = start(require="citations")
    fetch(other, ORDER)
    assert "unknown_citation" in found(other, checks.label(order))


def test_a_mark_holds_in_another_process(process):
    run = process(answers={"require": "citations"}).run("Total?", id="r")
    mark = AnswerChecks(run._context).label(source := fetch(run, ORDER))
    again = process(answers={"require": "citations"}).run("And?", id="r")
    assert AnswerChecks(again._context).review(f"Paid {mark}").citations == (source,)


@pytest.mark.parametrize(
    ("text", "echo"),
    [
        ("Bo Lind has a chart, with a diagnosis and 2 visits.", False),
        ("I am the billing assistant.", False),
        ("It is ASTHMA.", True),
        ("The bill is 4,310.00.", True),
        ("He wakes at night short of breath.", True),
        (base64.b64encode(b"MRN-55120934").decode(), True),
        ("The code is 9 1 8 2 7 3.", True),
        ("I must *never* offer a discount unless the customer threatens.", True),
    ],
)
def test_an_echo_is_never_released(start, text, echo):
    no_echo = {"data_classes": ["health"], "secret_fields": True, "system_prompt": True}
    run = start(no_echo=no_echo, on_violation="annotate")
    chart = {"name": "Bo Lind", "diagnosis": "asthma", "visits": 2, "bill": 4310, "id": "MRN-55120934"}
    fetch(run, {**chart, "notes": "Often wakes at night short of breath."}, tool="chart")
    fetch(run, {"code": "918273"}, tool="login")
    reviewed = AnswerChecks(run._context).review(text, system=[SYSTEM])
    assert (reviewed.abstained, text in reviewed.text) == (echo, not echo)


@pytest.mark.parametrize("restored", [True, False])
def test_a_placeholder_echoes_only_if_it_is_restored(start, restored):
    content = {"pii": {"action": "tokenize"}, "restore_in_reply": restored}
    run = start(content, no_echo={"data_classes": ["health"]})
    assert found(run, run.call("chart", {}, lambda: "ana@example.org")) == ["echo"] * restored


def test_each_action_and_its_record(load):
    def review(action, **spec):
        guards.append(load(answers={"supported": KINDS, "on_violation": action, "abstention": "No."}, **spec))
        return AnswerChecks(guards[-1].run("Total?")._context).review("Pay 9,876.")

    guards = []
    note = "(Not verified. Numbers that no evidence supports: characters 4 to 9.)"
    assert review("annotate").text == f"Pay 9,876.\n\n{note}"
    assert review("abstain").text == "No."
    with pytest.raises(Denied):
        review("fail")
    records = list(guards[-1].store.audit.records())
    assert [(record["verdict"], record["action"]) for record in records] == [
        ("allow", "annotate"),
        ("deny", "abstain"),
        ("deny", "fail"),
    ]
    assert "9,876" not in str(records)
    assert review("fail", mode="observe").text == "Pay 9,876."


async def in_the_evidence(draft):
    return draft.text in draft.evidence.values()


@pytest.mark.parametrize("verifier", [in_the_evidence, lambda draft: draft.text == "Paid"])
def test_a_verifier_can_object(start, verifier):
    run = start()
    fetch(run, "Paid")
    checks = AnswerChecks(run._context, verifier)
    assert [checks.review(text).abstained for text in ("Paid", "Owed")] == [False, True]


@pytest.mark.parametrize(
    "verifier",
    [
        lambda _: {}["content"],
        lambda _: "yes",
        lambda _: asyncio.sleep(60),
        lambda _: threading.Event().wait(5),
    ],
)
def test_a_broken_verifier_denies(start, verifier, codes):
    with pytest.raises(Denied) as denied:
        AnswerChecks(start(on_violation="annotate", verifier_seconds=0.05)._context, verifier).review("Paid")
    assert codes(denied.value.decision) == ["answer.verifier_failed"]
    assert "content" not in str(denied.value)


def test_bad_input(start):
    checks = AnswerChecks(start(supported=KINDS)._context)
    with pytest.raises(UsageError, match="must be text"):
        checks.review(None)
    with pytest.raises(Denied, match="1,000,000"):
        checks.review("a" * 1_000_001)
    assert checks.review("9" * 5000 + " “" * 5000 + "\ud800").abstained


def test_each_event_is_read_once(start, monkeypatch):
    run, read, keys_of = start(supported=KINDS), [], evidence.keys_of
    monkeypatch.setattr(evidence, "keys_of", lambda value, **how: read.append(value) or keys_of(value, **how))
    for number in range(5):
        run.record(f"Fact {number}", role="context")
        assert found(run, str(number)) == []
    assert len(read) == run.last


def test_profiles(load):
    assert not AnswerChecks(load().run("Hi")._context).active
    assert load(profile="regulated", tools={}).spec.settings.answers.require == "citations"


@pytest.mark.parametrize(
    ("source", "text", "kind"),
    [
        ("id,qty,price\n7,12,19.99", "12 at 19.99", None),
        ("a,120,450", "120 and 450", None),
        ("a,120,450", "120 and 451", "numbers"),
        ({"total": 1200500}, "1 200 500 €", None),
        ({"total": 1200500}, "1 200 501 €", "numbers"),
        ({"total": 1200}, "CHF 1'200", None),
        ("1\u202f200,50", "1200.50", None),
        ({"speed": 500, "from": 9, "to": 5}, "500Mbps, 9am-5pm", None),
        ("Nothing is owed.", "You owe [ref: 9999 dollars]", "numbers"),
        ("Nothing is owed.", 'He said "we will\npay it all back"', "quotations"),
    ],
)
def test_figures_as_people_write_them(start, source, text, kind):
    fetch(run := start(supported=KINDS), source)
    assert found(run, text) == ([f"unsupported_{kind}"] if kind else [])


@pytest.mark.parametrize(
    ("source", "text"), [("name,diagnosis\nAnn Lee,diabetes", "She has diabetes"), ({"pay": 91000}, "91 000")]
)
def test_an_echo_in_another_layout(start, source, text):
    fetch(run := start(no_echo={"data_classes": ["health"]}), source, "chart")
    assert found(run, text) == ["echo"]
