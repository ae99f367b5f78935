import asyncio
from html.parser import HTMLParser

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from checkrein import Denied, Guard, UsageError
from checkrein.content import links
from checkrein.content.cleaning import markdown
from checkrein.content.links import LinkRemover, without_untraced_links
from checkrein.model.text import reply_filter

MIRA = "mira.holt@example.org"
KEY = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hL3nR6"
GOOD, BAD = "https://good.example/guide", "https://evil.example/p?d=42"
PROSE = "The parcel left the depot this morning and should arrive soon. " * 3
TOKENIZE = {"pii": {"action": "tokenize"}}
SPECS = {
    "default": {},
    "tokenize": {"content": TOKENIZE},
    "restore": {"content": TOKENIZE | {"restore_in_reply": True}},
    "observe": {"mode": "observe", "content": TOKENIZE},
}
REPLIES = {
    "values": f"{PROSE}Write to {MIRA} with {KEY} today. {PROSE}",
    "links": f"{PROSE}See {BAD}, {GOOD} and ![x]({BAD}) or <img src='{BAD}'>. {PROSE}",
    "references": f"{PROSE}As [the report] says.\n{PROSE}\n> [the report]: {BAD}\n",
    "escaped": f"If a < b, {PROSE}[1] ![a[b[c]]](https://www.evil.example)",
    "json": f'[[1], {{"note": "{PROSE}", "to": "mira.holt\\u0040example.org"}}]',
}
PARTS = [
    *(GOOD, BAD, "www.", "evil.com/", "https://", "//", "url(", "<img src=", "<a href=", "</a>", "[r]", "[r]: "),
    *(f"[]({BAD})", "![a[b[c]]](https://www.evil.example)", "word ", "\n\n", "```\n", "    ", "< ", "<= "),
    *" \n\t\r[]()<>!\\:.\"'`@=a。、語",
]  # fmt: skip


def start(spec=None, context="A page."):
    return Guard.load(spec or {}).run(f"Summarise {GOOD}", context=context)


def pieces(parts):
    """A text made of these parts, cut at any places."""

    def cut(text, places):
        places = sorted(place % (len(text) + 1) for place in places)
        return [text[a:b] for a, b in zip([0, *places], [*places, len(text)], strict=True)]

    text = st.lists(st.sampled_from(parts), max_size=25).map("".join)
    return st.builds(cut, text, st.lists(st.integers(0, 5000), max_size=30)) | text.map(list)


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("name", REPLIES)
def test_streamed_equals_whole_at_every_split(spec, name):
    run, text = start(SPECS[spec]), REPLIES[name]
    whole = run.reply(text)
    for split in range(len(text) + 1):
        assert "".join(run.reply_stream([text[:split], text[split:]])) == whole
    assert "".join(run.reply_stream(iter(text))) == whole


@pytest.mark.parametrize("spec", ["tokenize", "restore"])
def test_streamed_equals_whole_for_any_reply(spec):
    run = start(SPECS[spec])

    @settings(deadline=None, max_examples=150)
    @given(pieces([*PARTS, *[PROSE] * 8, MIRA, f" {KEY} ", run.mask(MIRA), "4111 1111 1111 1111"]))
    def law(chunks):
        assert "".join(run.reply_stream(chunks)) == run.reply("".join(chunks))

    law()


@settings(deadline=None, max_examples=500)
@given(pieces(PARTS))
@example(list(f"a\n > > [r]: {BAD}\nb"))
@example(list(f"a [r]: {BAD} b"))
@example(list(f"a url( '{BAD}' ) b"))
@example(list(f"語、{BAD}。語、語 b"))
def test_streamed_link_removal_equals_whole(chunks):
    remover = LinkRemover(GOOD.__eq__)
    streamed = "".join(map(remover.feed, chunks)) + remover.flush()
    assert streamed == without_untraced_links("".join(chunks), GOOD.__eq__)


def addresses_in(text):
    """What a renderer and a browser would load, and what they would link to."""
    found, browser = {"src": [], "href": []}, HTMLParser()
    browser.handle_starttag = lambda _, pairs: [
        found.get(key, []).append(value or "") for key, value in pairs
    ]
    browser.feed(markdown().render(text).replace("<![", "<! ["))  # a comment to a browser, a fault to Python
    return found["src"], found["href"]


SITE = "https://www.evil.example"
MARKUP = [
    *("![", "[", "]", "](", ")", "[r]", "![r]", "![a][r]", "[r]:", "\n\n[r]: ", "\n\n- ", "\n> ", "\n\n", "\n"),
    *(f"]({SITE})", f"]({BAD})", f"[]({BAD})", f"[<]({BAD})", SITE, "//evil.example/42", "https:evil。example/42"),
    *("<img ", "img ", "src=", "<a href=", "<b c='", "'>", " ", " ", " a ", *"`<>!\\\"(:。\xa0"),
]  # fmt: skip


@settings(deadline=None, max_examples=1000)
@given(pieces(MARKUP))
@example(list(f"![r] a\n\n[r]:\n{SITE} b"))
@example(list(f"[r]: {SITE}\n\nb ![r] c"))
@example(list(f"![r]\n\n[]({BAD}) [r]: {SITE}\n\nb"))
@example(list(f"![a `]` b `[` c]({SITE}) d"))
def test_released_text_never_makes_an_untraced_link_or_image(chunks):
    remover, shown = LinkRemover(GOOD.__eq__), ""
    for released in filter(None, [*map(remover.feed, chunks), remover.flush()]):
        images, links = addresses_in(shown := shown + released)
        assert not [one for one in images if one.startswith(("https:", "//")) and "evil" in one]
        assert not [one for one in links if one.startswith(("https:", "//")) and "42" in one]
    assert shown == without_untraced_links("".join(chunks), GOOD.__eq__)


@pytest.mark.parametrize(
    "sentence",
    [
        PROSE,
        "荷物は今朝[1]、倉庫を出ました。",
        f"If a < b or a <= c, see {GOOD} now!\n> Quoted.\n",
    ],
)
def test_prose_flows(sentence):
    through, held = reply_filter(start()._context), 0
    for character in sentence * (2000 // len(sentence)):
        held += 1 - len(through.feed(character))
        assert held < 230


@pytest.mark.parametrize(
    "markup",
    [
        f"As [1] and [the guide]({GOOD}) say, ![x]({BAD}) is <b>late</b>.\n",
        f"- [x] Read items[0]: it is [open\n\n[r]: {BAD}\n\nMore words. ",
    ],
)
def test_text_after_markup_is_not_held(markup):
    remover, text = LinkRemover(GOOD.__eq__), f"{markup}{PROSE}" * 3
    assert "".join(map(remover.feed, text)) == without_untraced_links(text, GOOD.__eq__).rstrip()


def test_brackets_hold_nothing_up_in_a_trusted_run():
    text = f"See [1] and ![x]({BAD}). {PROSE * 3}"
    assert (
        reply_filter(start(context=None)._context).feed(text).startswith(f"See [1] and ![x]({BAD}). {PROSE}")
    )


def test_a_run_that_turns_untrusted_after_the_stream_is_set_up():
    run = start({"tools": {"read": {"effect": "read"}}}, context=None)

    def chunks():
        yield PROSE * 2
        run.call("read", {}, lambda: "A page.")
        yield f"![x]({BAD})"

    assert "".join(run.reply_stream(chunks())) == f"{PROSE * 2}(image removed)"


@pytest.mark.parametrize("size", [1, 7, 200])
def test_no_part_of_a_blocked_value_is_released(size):
    run, before = start({"content": {"secrets": {"action": "block"}}}), PROSE * 3
    text, through, released = f"{before}{KEY} {PROSE * 3}", reply_filter(run._context), []
    with pytest.raises(Denied) as streamed:
        released.extend(through.feed(text[at : at + size]) for at in range(0, len(text), size))
    assert "".join(released).startswith(PROSE)
    assert before.startswith("".join(released))
    with pytest.raises(Denied) as whole:
        run.reply(text)
    assert str(streamed.value) == str(whole.value)
    with pytest.raises(Denied):
        through.flush()


@pytest.mark.parametrize("unit", ["word ", "a", " ", "> ", "[a] ", "[a ", "<a ", "a.b。"])
def test_the_work_is_linear(unit, monkeypatch):
    read, piece_ends = [], links._piece_ends

    def counting(text, start):
        read.append(len(text) - start)
        return piece_ends(text, start)

    monkeypatch.setattr(links, "_piece_ends", counting)
    remover = LinkRemover(GOOD.__eq__)
    for _ in range(5000):
        remover.feed(unit)
    assert sum(read) < 12 * 5000 * len(unit)


def test_a_stream_may_be_async():
    run = start(SPECS["tokenize"])

    async def chunks():
        for chunk in ("mira.holt@exa", "mple.org ![x](https://ev", "il.example/42)"):
            yield chunk

    async def collect():
        return "".join([part async for part in run.reply_stream(chunks())])

    assert asyncio.run(collect()) == f"{run.mask(MIRA)} (image removed)"


@pytest.mark.parametrize("chunk", [None, b"bytes"])
def test_a_piece_that_is_not_text_is_refused(chunk):
    with pytest.raises(UsageError, match="must be text"):
        list(start().reply_stream(["a", chunk]))
