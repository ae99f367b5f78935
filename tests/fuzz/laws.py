"""What holds for each of our parsers, whatever it is given. Everything is read in this process, and nothing is run.

A law returns whether its input was accepted. Any exception is a fault.
"""

import json
from contextlib import closing
from functools import cache
from pathlib import Path
from random import Random

from checkrein import Guard
from checkrein.core.errors import SpecError, UsageError
from checkrein.model.wire import anthropic, openai_chat, openai_responses
from checkrein.model.wire.items import WireError
from checkrein.model.wire.request import ModelRequest
from checkrein.parse.shell import parse_line
from checkrein.parse.url import parse_url, without_credentials
from checkrein.policy.parser import parse
from checkrein.review.client_file import read_client_file
from checkrein.review.conversations import read_conversations
from checkrein.review.draft import draft_manifests, to_yaml
from checkrein.runtime.mcp import jsonrpc
from checkrein.runtime.mcp.upstream.events import Events
from checkrein.spec.load import load_spec
from tests.fuzz import seeds
from tests.fuzz.mutation import mutated, pieces


def _text(data):
    return data.decode(errors="replace")


def _file(data):
    (file := Path("input")).write_bytes(data)
    return file


def policy(data, random):
    """It is refused, or it loads, and then every check and trace can be worked out."""
    _file(data)
    tools = {name: {"effect": "read"} for name in seeds.TOOLS}
    try:
        parse(_text(data), "input")
        guard = Guard.load({"tools": tools, "policy": {"files": ["input"]}})
    except SpecError:
        return False
    with closing(guard):
        run = guard.run("Pay Ana.", principal="ana", roles=["staff"])
        for tool in seeds.TOOLS:
            args = random.choice(seeds.ARGUMENTS)
            decision = run.check(tool, args)
            assert "check.failed" not in [reason.code for reason in decision.reasons]
            trace = run.trace(tool, args)
            assert trace.decision.verdict == decision.verdict
            assert str(trace)
            if decision.verdict == "allow":
                run.call(tool, args, lambda **_: {"n": 1})
    return True


def spec(data, random):
    """It is refused, or it means the same as Windows would save it."""
    try:
        settings = load_spec(_file(data)).settings
    except SpecError:
        return False
    if data.isascii() and b"\r" not in data:
        assert load_spec(_file(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"))).settings == settings
    return True


def shell(data, random):
    """No line hides a removal that stands before it, and one that is not read to its end is unknown."""
    line = parse_line(_text(data))
    assert line.unknown or not (line.too_large or line.doubtful)
    longer = parse_line(f"rm notes\n{_text(data)}")
    assert longer.unknown or "destroy" in longer.effects
    return not line.unknown


def json_rpc(data, random):
    try:
        message = jsonrpc.decode(data)
    except jsonrpc.RpcError:
        return False
    assert message == json.loads(data)
    assert b"\n" not in (encoded := jsonrpc.encode(message))
    assert jsonrpc.decode(encoded) == message
    return True


def event_stream(data, random):
    def read(chunks):
        events = Events(jsonrpc.MAX_BYTES)
        return [one for chunk in chunks for one in events.feed(chunk)], events.last_id, events.retry_seconds

    whole = read([data])
    assert read(pieces(random, data)) == whole
    return bool(whole[0])


@cache
def _reply_guard():
    return Guard.load({"content": {"pii": {"action": "tokenize"}}})


def reply_stream(data, random):
    run, text = _reply_guard().run("Summarise https://example.org/a", context="A page."), _text(data)
    assert "".join(run.reply_stream(pieces(random, text))) == run.reply(text)
    return True


def model_request(data, random):
    accepted = False
    for format in (openai_chat.FORMAT, openai_responses.FORMAT, anthropic.FORMAT):
        try:
            ModelRequest(format, data)
        except WireError:
            continue
        accepted = True
    return accepted


def log(data, random):
    """It is refused, or it drafts a spec that loads."""
    try:
        drafts = draft_manifests(read_conversations(_file(data)))
    except UsageError:
        return False
    if drafts:
        load_spec(_file(to_yaml(drafts).encode()))
    return True


def client_file(data, random):
    try:
        return read_client_file(_file(data)) is not None
    except UsageError:
        return False


def url(data, random):
    """Its normal form names the same place."""
    without_credentials(_text(data))
    if (found := parse_url(_text(data))) is None:
        return False
    again = parse_url(found.href)
    assert (again.scheme, again.host, again.port) == (found.scheme, found.host, found.port)
    return True


LAWS = {
    policy: seeds.POLICIES,
    spec: seeds.SPECS,
    shell: seeds.SHELL,
    json_rpc: seeds.JSON_RPC,
    event_stream: seeds.EVENTS,
    reply_stream: seeds.REPLIES,
    model_request: seeds.REQUESTS,
    log: seeds.LOGS,
    client_file: seeds.CLIENT_FILES,
    url: seeds.URLS,
}


def trial(law, seed):
    """The same seed gives the same input. It is written in the working folder."""
    random = Random(seed)
    data = mutated(random, LAWS[law])
    try:
        return law(data, random)
    except Exception as error:
        error.add_note(f"{law.__name__}, seed {seed}: {data[:2000]!r}")
        raise
