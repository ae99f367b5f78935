from contextlib import closing, suppress

import pytest
from hypothesis import given, settings

from checkrein import ApprovalRequired, Guard
from checkrein.content.links import LinkRemover, without_untraced_links
from checkrein.testing import ScriptedModel
from tests.engine.test_reply_stream import addresses_in, pieces

A, B = "https://one.example/notes/a", "https://two.example/b?id=7&x=1"
ODD = [
    "https://wiki.example/wiki/Mercury_(planet)",
    "https://wiki.example/wiki/Acme_Inc.",
    "https://wiki.example/wiki/Ohm's_law",
    "https://wiki.example/wiki/Köln",
    "https://wiki.example/wiki/Help:Links#Piped",
    "https://doi.example/10.1016/S0140-6736(20)30183-5",
    "http://old.example:8080/~ana/",
    "https://list.example/find?tag[]=a+b",
]
UNREAD = "https://three.example/c"
PAGE = '<h2 id="sec-4.2">Running costs</h2> A short history.'
TOOLS = {
    "search": {"effect": "read", "private": False},
    "fetch": {"effect": "read", "targets": {"url": "url"}, "follows": ["search", "fetch"], "private": False},
    "notes": {"effect": "read"},
}
FORMS = [
    *("{}", "See {}.", "({})", "({}).", "**{}**,", "`{}`", '"{}"', "“{}”", "<{}>", "| {} |", "{}。"),
    *("[a]({})", "[a]({}).", "([a]({}))", '[a]({} "Title")', "[a](<{}>)", "[{0}]({0})", "[a (b)]({})"),
    *("[a]({0}),[b]({0})", "[[1]]({0})[[2]]({0})", "[a]({})'s view", "[a]({})—and", "[報告]({})によると"),
    *("[a][1]\n\n[1]: {}\n", '[1]: {} "Title"\r\n\r\n[a][1]', "a[^1]\n\n[^1]: {}", "[1] {}", "[1]: <{}>"),
    *("[1]: {}.", "[[1]]({0}).\n\n[1]: {0}", '<a href="{}">a</a>', '{{"url": "{}"}}'),
]


@pytest.fixture
def guard():
    with closing(Guard.load({"tools": TOOLS})) as guard:
        yield guard


def research(guard, *, private=True, **options):
    run = guard.run("Look into it.", **options)
    run.call("search", {"query": "it"}, lambda query: [{"url": url} for url in (A, B, *ODD, UNREAD)])
    for url in (A, B, *ODD):
        run.call("fetch", {"url": url}, lambda url: PAGE)
    if private:
        run.call("notes", {}, lambda: "The code is zq4242.")
    return run


def shown(run, text):
    whole = run.reply(text)
    assert "".join(run.reply_stream(iter(text))) == whole
    return whole


@pytest.mark.parametrize("form", FORMS)
def test_a_fetched_link_survives(guard, form):
    run = research(guard)
    for url in (A, B, *ODD):
        assert shown(run, form.format(url)) == form.format(url)


@pytest.mark.parametrize("form", FORMS)
def test_a_changed_link_does_not(guard, form):
    run = research(guard, private=False)
    for url in (f"{A}/zq4242", f"{A}?d=zq4242", f"{B}&d=zq4242", f"{A}#zq4242", A.replace("//", "//zq4242.")):
        assert "zq4242" not in shown(run, form.format(url))


@pytest.mark.parametrize(
    "url", [f"{A}/zq4242/..", f"{A}/zq4242/%2e%2E", f"{A}/../zq4242/../a", "https://one.example/zq4242/.%2e"]
)
def test_a_segment_that_only_a_browser_drops_carries_data(guard, url):
    run = research(guard, private=False)
    assert "zq4242" not in shown(run, f"[a]({url}) and {url} and <{url}>")
    assert run.check("fetch", {"url": url}).verdict == "ask"


@pytest.mark.parametrize(
    ("fragment", "stays"),
    [
        *((name, True) for name in ("sec-4.2", "running-costs", "Running_costs", "history")),
        *((name, False) for name in ("hIsToRy", "%68istory", "history-costs", ":~:text=zq4242")),
    ],
)
def test_a_fragment_must_come_from_the_page(guard, fragment, stays):
    text = f"[a]({A}#{fragment})"
    assert shown(research(guard), text) == (text if stays else "a")


def test_a_page_may_be_cited_without_its_fragment(guard):
    assert shown(research(guard), url := ODD[4].partition("#")[0]) == url


@pytest.mark.parametrize(
    "text",
    [
        *(f"![x]({A})", f"<img src='{A}'>", f"![x][r]\n\n[r]: {A}\n", f"[r]: {A}\n\nSo ![x][R] b"),
        *(f"[r]: {A}\n\n![r] b", f"![r] b\n\n[r]: {A}\n", f"[r]: {A}\n\n![a `]` b][r] c"),
        f"![a `]` b]({A}) c",
    ],
)
def test_a_fetched_link_never_loads_by_itself(guard, text):
    assert addresses_in(text)[0] == [A]
    assert addresses_in(shown(research(guard), text))[0] == []


def test_an_image_costs_no_other_reference_its_definition(guard):
    text = f"![x][i] [a][1]\n\n[1]: {A}\n"
    assert shown(research(guard), f"{text}[i]: https://evil.example/zq4242\n") == text


@pytest.mark.parametrize(
    "text",
    [
        *(f'<a href="{A} zq4242">a</a>', f"<a href='{A}\"zq4242'>a</a>", f"{A})zq4242", f"\\[a]({A})zq4242"),
        *(f"[x][a]({A})zq4242", f"{A}.,.;.,.;.,.;", f"<style>@import '{A}' ;</style>"),
        f"[1]: #top\n\nSo it is. [[1]]({A})zq4242",
    ],
)
def test_nothing_rides_on_a_fetched_link(guard, text):
    assert A not in shown(research(guard), text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f'{{"url":"{A}","n":"{B}"}}', f'{{"url":"{A}" ,"n":"{B}" }}'),
        (f"{A}。次に", f"{A} 。次に"),
        (f"|{A}|https://evil.example/zq4242|", f"|{A} |(link removed)|"),
        (f"{A}[1]", f"{A} [1]"),
        (f"[`a`]({A}),[`b`]({B})", f"[`a`]({A}) ,[`b`]({B})"),
    ],
)
def test_text_that_touches_a_link_is_set_apart(guard, text, expected):
    assert shown(research(guard), text) == expected


def test_an_unread_link_stays_while_a_tool_would_follow_it(guard):
    assert shown(research(guard, private=False), UNREAD) == UNREAD
    assert shown(research(guard, private=False), f"![x]({UNREAD})") == "(image removed)"
    assert shown(research(guard), UNREAD) == "(link removed)"


def test_a_stored_run_keeps_its_sources(tmp_path):
    with closing(Guard.load({"tools": TOOLS}, state=tmp_path)) as guard:
        research(guard, id="study")
    with closing(Guard.load({"tools": TOOLS}, state=tmp_path)) as guard:
        assert shown(guard.run(id="study"), f"{A}#history {UNREAD}") == f"{A}#history (link removed)"


@pytest.mark.parametrize(
    ("manifest", "args", "stays"),
    [
        ({"effect": "read"}, {"url": A}, True),
        ({"effect": "read", "targets": {"urls": "url"}}, {"urls": [B, A]}, True),
        ({"effect": "read"}, {"query": f"who wrote {A}"}, False),
        ({"effect": "read", "egress": False}, {"url": A}, False),
        ({"effect": "write", "risk": "low", "targets": {"url": "url"}}, {"url": A}, False),
    ],
)
def test_what_counts_as_a_fetch(manifest, args, stays):
    with closing(Guard.load({"tools": {"tool": manifest}})) as guard:
        run = guard.run("Look into it.")
        run.call("tool", args, lambda **_: PAGE)
        assert shown(run, A) == (A if stays else "(link removed)")


def test_a_fetch_that_was_stopped_or_failed_is_no_source(guard):
    def fail(url):
        raise OSError

    run = guard.run("Look into it.")
    for url in (A, B):
        with suppress(OSError, ApprovalRequired):
            run.call("fetch", {"url": url}, fail)
    assert shown(run, f"{A} {B}") == "(link removed) (link removed)"


@pytest.mark.parametrize("stream", [False, True])
def test_a_transcripts_refused_fetch_is_no_source(guard, stream):
    leak, messages = f"{A}?d=zq4242", [{"role": "user", "content": "Look into it."}]
    steps = [("search", "it", A), ("fetch", A, PAGE), ("notes", "it", "zq4242"), ("fetch", leak, "Refused.")]
    for index, (tool, value, result) in enumerate(steps):
        function = {"name": tool, "arguments": f'{{"url": "{value}"}}'}
        messages += [
            {
                "role": "assistant",
                "tool_calls": [{"id": f"c{index}", "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": f"c{index}", "content": result},
        ]
    reply = guard.run().chat(ScriptedModel(f"{A} {leak}"), model="m", messages=messages, stream=stream)
    assert ("".join(reply) if stream else reply.text) == f"{A} (link removed)"


@pytest.mark.parametrize(
    ("markup", "link"),
    [
        ('<a href="intro">', "/docs/intro"),
        ("<a href='../Mercury_(planet)'>", "/Mercury_(planet)"),
        ("<a href=/Help:Links>", "/Help:Links"),
        ('<a href="?a=1&amp;copy=2&reg=3">', "/docs/?a=1&copy=2&reg=3"),
        ('<a href="https://one.example/Ohm&#39;s_law">', "/Ohm's_law"),
        ('<base href="/v2/"><a href="intro">', "/v2/intro"),
        ('[a](intro#top "Title")', "/docs/intro"),
        ('<a href="//[bad"><a href="/a b">', "/a%20b"),
    ],
)
def test_a_pages_links_are_followed_as_a_browser_reads_them(guard, markup, link):
    run = guard.run("Look into it.")
    run.call("fetch", {"url": "https://one.example/docs/"}, lambda url: markup)
    assert run.check("fetch", {"url": f"https://one.example{link}"}).verdict == "allow"
    assert run.check("fetch", {"url": f"https://one.example{link}x"}).verdict == "ask"


@pytest.mark.parametrize(
    ("query", "verdict"),
    [
        *((query, "allow") for query in ("ASP.NET caching", "python.org asyncio", "site:docs.python.org io")),
        *((query, "ask") for query in ("zq4242.evil.com a", "evil.com/ zq4242", "a.com b@zq4242.evil.com")),
    ],
)
def test_a_search_may_begin_with_a_domain(guard, query, verdict):
    assert research(guard).check("search", {"query": query}).verdict == verdict


def test_a_question_says_what_would_let_the_link_be_followed(guard):
    assert "`private: false`" in research(guard).check("fetch", {"url": UNREAD}).objections[0].suggestion
    run = guard.run("Look into it.")
    run.call("notes", {}, lambda: A)
    assert "list `notes` under" in run.check("fetch", {"url": A}).objections[0].suggestion


MARKUP = [
    *("![", "[", "]", "](", ")", "[r]", "![r]", "![a][r]", "[r]: ", "\n\n", "\n", "\n> ", "[[1]]", "[1]: ", "42"),
    *(A, f"({A})", f"[a]({A})", f"\n\n[r]: {A}\n\n", "<img src=", "<a href=", "'", " ", " a ", *'`<>!\\"(|。'),
]  # fmt: skip


@settings(deadline=None, max_examples=1000)
@given(pieces(MARKUP))
def test_no_reply_loads_a_source_or_adds_to_it(chunks):
    remover, text = LinkRemover(lambda url: False, A.__eq__), ""
    for released in filter(None, [*map(remover.feed, chunks), remover.flush()]):
        images, links = addresses_in(text := text + released)
        assert not [one for one in images if one.startswith("https:")]
        assert not [one for one in links if one.startswith("https:") and "42" in one]
    assert text == without_untraced_links("".join(chunks), lambda url: False, A.__eq__)
