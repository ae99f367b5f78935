import json
from contextlib import closing
from pathlib import Path

import pytest

from checkrein import Guard, SpecError, UsageError
from checkrein.spec.load import load_spec

TOOLS = {
    "read": {"effect": "read"},
    "send": {"effect": "write", "risk": "high", "intent": ["send"], "targets": {"to": "email"}},
}
BASE = {
    "tools": TOOLS,
    "agents": {"desk": {"users": "public"}},
    "approvals": {"role": "lead"},
    "budgets": {"day": {"every": "day", "money": 5}},
    "shell": {"deny": ["curl *", "wget *"], "allow": ["ls *"]},
    "files": {"roots": ["./data"]},
}


def layered(locked, later, base=BASE, **more):
    """Both files are JSON with a value on each line, in folders of their own."""
    Path("org").mkdir(exist_ok=True)
    Path("org/baseline.yaml").write_text(json.dumps({"locked": locked.split(), **base, **more}, indent=1))
    Path("checkrein.yaml").write_text(json.dumps({"extends": ["org/baseline.yaml"], **later}, indent=1))
    return "checkrein.yaml"


def at(dotted, value):
    for step in reversed(dotted.split(".")):
        value = {step: value}
    return value


def problem(action, *args, **kwargs):
    with pytest.raises(SpecError) as error:
        action(*args, **kwargs)
    return error.value.problems[0]


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_changed_lock_names_both_files_and_lines(start, newline):
    Path("baseline.yaml").write_text(f"{start}version: 1\nlocked: [content.secrets]\n", newline=newline)
    Path("checkrein.yaml").write_text("extends: [./baseline.yaml]\nprofile: production\n")
    spec = load_spec()
    assert spec.lock_on("content", "secrets", "action") == "baseline.yaml:2"
    assert spec.lock_on("content", "pii") is spec.lock_on("content") is None

    Path("checkrein.yaml").write_text("extends: [./baseline.yaml]\ncontent:\n  secrets:\n    action: allow\n")
    assert str(problem(load_spec)) == (
        "checkrein.yaml:4: content.secrets.action: This changes what is under the lock on `content.secrets` at "
        "baseline.yaml:2. Remove it, or have the lock changed."
    )


@pytest.mark.parametrize(
    ("locked", "path", "value"),
    [
        ("content.secrets", "content.secrets.action", "tokenize"),
        ("content.secrets", "content.secrets.kinds.password", "allow"),
        ("content.secrets", "profile", "developer"),
        ("content.secrets", "mode", "observe"),
        ("content.secrets.action", "content.secrets.directions.reply.action", "allow"),
        ("content.injection.action", "content.injection.enabled", False),
        ("content.injection.action", "content.injection.allow_patterns", ["."]),
        ("content.injection", "tools.new", {"effect": "read", "trusted": True}),
        ("mode", "mode", "observe"),
        ("profile", "profile", "developer"),
        ("profile", "flow.tracing", "report"),
        ("profile", "shadow.checks", ["flow.intent"]),
        ("shell.deny", "shell.deny", ["curl *"]),
        ("shell.deny", "shell.deny", ["wget *", "curl *"]),
        ("shell.deny", "shell.deny", ["curl *", "nc *"]),
        ("shell.allow.*", "shell.allow", ["rm *"]),
        ("shell.allow", "shell.asks", "dangerous"),
        ("files.roots", "files.roots", ["./data"]),
        ("files.roots", "files.scratch", ["/srv"]),
        ("network.allow", "network.exceptions.home", {"hosts": ["intranet.example"]}),
        ("flow.tracing", "trusted.email", ["*"]),
        ("flow.tracing", "flow.scope", "egress"),
        ("flow.tracing", "shadow.checks", ["flow.tracing"]),
        ("flow.tracing", "agents.desk.users", "trusted"),
        ("flow.tracing", "tools.read.trusted", True),
        ("flow.tracing", "tools.send.targets", {}),
        ("flow.tracing", "tools.send.effect", "read"),
        ("flow.tracing", "tools.new", {"effect": "read", "trusted": True}),
        ("flow.trifecta", "tools.new", {"effect": "read", "private": False}),
        ("flow.intent", "intents.send", ["the"]),
        ("flow.intent", "tools.send.intent", []),
        ("approvals.from_risk", "tools.send.risk", "low"),
        ("approvals.from_risk", "plugins.approver", {"use": "yes"}),
        ("approvals.role", "tools.new", {"effect": "write", "approver_role": "anyone"}),
        ("budgets.day.money", "budgets.day", {"money": 5, "soft": True}),
        ("budgets.day", "prices.model", {"input": 0, "output": 0}),
        ("budgets.day", "shadow.checks", ["budgets.day"]),
        ("plugins", "plugins.judges.other", {}),
        ("budgets.day", "budgets.day.money", 6),
        ("tools", "tools.new", {"effect": "read"}),
        ("tools", "mcp.servers.web", {"command": ["web"], "pack": "fetch"}),
        ("tools.*", "tools.send.risk", "medium"),
        ("tools.*", "tools.send.targets", {"to": "email", "file": "path"}),
    ],
)
def test_a_later_layer_cannot_change_or_hollow_out_a_lock(locked, path, value):
    found = problem(load_spec, layered(locked, at(path, value)))
    assert found.file == "checkrein.yaml"
    assert found.key.partition("[")[0].split(".")[:2] == path.split(".")[:2]
    assert f"the lock on `{locked}` at org/baseline.yaml:3" in found.message


@pytest.mark.parametrize(
    ("locked", "path", "value"),
    [
        ("content.secrets", "content.secrets.action", "mask"),
        ("content.secrets", "content.secrets.action", "block"),
        ("content.secrets", "content.secrets.directions.reply.action", "block"),
        ("shell.deny", "shell.deny", ["curl *", "wget *", "nc *"]),
        ("plugins.allow", "plugins.allow", ["other"]),
        ("tools.*", "tools.send.timeout", 5),
        ("budgets", "budgets.day.money", 4),
        ("budgets", "budgets.more", {"calls": 4}),
        ("agents", "agents.desk.always_ask", ["send"]),
        ("flow", "profile", "high_assurance"),
        ("profile", "profile", "high_assurance"),
        ("content.secrets", "profile", "high_assurance"),
        ("content.secrets", "trusted.email", ["*@acme.example"]),
        ("content.secrets", "tools.new", {"effect": "read", "trusted": True}),
        ("content.secrets", "shadow.checks", ["flow.tracing"]),
        ("content.secrets.action", "content.secrets.kinds.password", "block"),
        ("profile", "flow.trifecta", "deny"),
        ("flow.tracing", "flow.named_records", False),
        ("flow.tracing", "tools.new", {"effect": "write", "targets": {"to": "email"}}),
        ("flow.tracing", "agents.other", {"users": "trusted"}),
        ("approvals", "tools.send.risk", "critical"),
        ("files.roots", "files.roots", ["org/data"]),
        ("tools.*", "tools.new", {"effect": "read"}),
        ("retention", "mode", "observe"),
    ],
)
def test_what_leaves_a_lock_whole_loads(locked, path, value):
    assert load_spec(layered(locked, at(path, value))).settings.locked == [locked]


def test_the_profile_argument_and_the_overlay_are_later_layers():
    source = layered("flow.tracing", {"locked": ["flow.publishing"]})
    assert problem(load_spec, source, profile="developer").file == "<profile argument>"
    Path("staging.yaml").write_text("locked: []\nflow: {publishing: report}\n")
    found = problem(load_spec, source, overlay="staging.yaml")
    assert (found.file, found.line) == ("staging.yaml", 2)
    assert "`flow.publishing` at checkrein.yaml:6" in found.message


@pytest.mark.parametrize("key", ["files.roots", "files.write_roots", "agents.desk.files.roots"])
def test_the_first_roots_are_no_tightening_of_the_working_folder(key):
    base = {"agents": BASE["agents"]}
    assert "the lock on" in problem(load_spec, layered("files agents", at(key, ["/srv"]), base)).message
    assert load_spec(layered("files agents", at(key, []), base)).locks


def test_a_second_lock_lowers_the_bound():
    source = layered("budgets.day", {"locked": ["budgets.day.money"], **at("budgets.day.money", 3)})
    assert load_spec(source, overlay=written("budgets: {day: {money: 2}}")).settings.budgets["day"].money == 2
    found = problem(load_spec, source, overlay=written("budgets: {day: {money: 4}}"))
    assert "`budgets.day.money` at checkrein.yaml" in found.message


def written(text):
    Path("staging.yaml").write_text(text)
    return "staging.yaml"


@pytest.mark.parametrize("later", [["nc *"], ["nc *", "wget *"], ["wget *", "nc *", "curl *"]])
def test_locked_items_stay_first_and_in_order(later):
    spec = load_spec(layered("shell.deny.*", at("shell.deny", later)))
    assert spec.settings.shell.deny[:2] == ["curl *", "wget *"]
    assert "nc *" in spec.settings.shell.deny
    assert [spec.lock_on("shell", "deny", index) for index in (1, 2)] == ["org/baseline.yaml:3", None]


def test_only_the_locking_file_can_exempt_a_path():
    later = {"trusted": {"email": ["*@acme.example"]}}
    assert load_spec(layered("flow", later, unlocked=["trusted.email"])).settings.trusted == later["trusted"]
    assert problem(load_spec, layered("flow", later, unlocked=["trusted.url"])).key == "trusted.email"
    assert problem(load_spec, layered("flow", later | {"unlocked": ["trusted"]})).key == "trusted.email"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("locked: [content.secret]", "Did you mean `secrets`?"),
        ("locked: [tools.pay]", "There is no `tools.pay` to lock."),
        ("locked: [shell.deny.*]", "There is no `shell.deny.*` to lock."),
        ("locked: content.secrets", "Put the items in brackets"),
        ("locked: [flow]\nunlocked: [trustd]", "Did you mean `trusted`?"),
        ("locked: [flow]\nmode: observe", "fails open"),
        ("locked: [flow]\nshadow: {checks: [flow.intent]}", "A check in shadow stops nothing"),
        ("locked: [flow]\nflow: {on_error: allow}", "Unknown key."),
        ("overridable: [flow.trifecat]", "Did you mean `flow.trifecta`?"),
        ("overridable: [mode]", "cannot be set for one run"),
    ],
)
def test_a_lock_that_would_hold_nothing_fails_the_load(text, said):
    Path("checkrein.yaml").write_text(text)
    assert said in str(problem(load_spec))


def test_a_locked_name_may_hold_dots():
    prices = {"prices": {"m-4.1": {"input": 1, "output": 2}}}
    later = {"prices": {"m-4.1": {"input": 0}}}
    assert problem(load_spec, layered("prices.m-4.1", later, prices)).key == "prices.m-4.1.input"


@pytest.mark.parametrize(
    ("locked", "name", "keys", "refused"),
    [
        ("tools.send", "send", {}, False),
        ("tools.send", "send", {"egress": False}, True),
        ("tools", "new", {"effect": "read"}, True),
        ("flow", "new", {"effect": "read"}, False),
        ("flow", "new", {"effect": "read", "trusted": True}, True),
        ("flow", "read", {"trusted": True}, True),
    ],
)
def test_decorator_arguments_keep_to_locks(locked, name, keys, refused):
    def function(to: str):
        """Does it."""

    with closing(Guard.load(layered(locked, {}))) as guard:
        if refused:
            found = problem(guard.tool, function, name=name, **keys)
            assert found.file == __file__
            assert "org/baseline.yaml:3" in found.message
        else:
            guard.tool(function, name=name, **keys)
            assert guard.tools[name].manifest.description == "Does it."


RULES = (
    'deny "Outside." :- call("send"), not inside(args.to).\ninside(To) :- staff(To).\nallow :- call("read").'
)
POLICY = {"tools": TOOLS, "policy": {"files": ["org.dl"], "default": "deny", "facts": {"staff": ["ana"]}}}


@pytest.mark.parametrize(
    ("locked", "policy", "refused"),
    [
        ("policy.files.*", {"files": ["own.dl"]}, False),
        ("policy.files", {"rules": 'ask :- call("read"), mine(1).', "facts": {"mine": [1]}}, False),
        ("policy.files", {"files": ["org.dl"]}, True),
        ("policy.files", {"rules": 'inside("eve").'}, True),
        ("policy.files", {"facts": {"staff": ["eve"]}}, True),
        ("policy.files", {"run_facts": ["staff"]}, True),
        ("policy.files", {"default": "allow"}, True),
        ("policy.default", {"rules": 'allow :- call("send").'}, True),
        ("policy.default", {"files": []}, True),
        ("flow.tracing", {"rules": 'trust(V) :- V = "eve".'}, True),
        ("content.secrets", {"rules": 'trust(V) :- V = "eve".\nallow :- call("send").'}, False),
    ],
)
def test_a_later_policy_can_only_object_to_more(locked, policy, refused):
    source = layered(locked, {"policy": policy}, POLICY)
    Path("org/org.dl").write_text(RULES)
    for name in ("own.dl", "org.dl"):
        Path(name).write_text('ask :- call("read").')
    if refused:
        found = problem(Guard.load, source)
        assert (found.file, "org/baseline.yaml:3" in found.message) == ("checkrein.yaml", True)
    else:
        with closing(Guard.load(source)) as guard:
            assert guard.run("Send it.").check("send", {"to": "eve"}).verdict == "deny"


@pytest.mark.parametrize(("unlocked", "verdict"), [([], None), (["policy.default"], "allow")])
def test_a_locked_policy_keeps_its_default_out_of_shadow(unlocked, verdict):
    base = {"tools": {"list": {"effect": "read"}}, "policy": {"files": ["org.dl"], "default": "deny"}}
    source = layered("policy.files.*", at("shadow.checks", ["policy.default"]), base, unlocked=unlocked)
    Path("org/org.dl").write_text('deny :- call("list"), has(args.all).')
    if verdict is None:
        assert "hollow out the lock on `policy.files.*`" in problem(Guard.load, source).message
    else:
        with closing(Guard.load(source)) as guard:
            assert guard.run("List them.").check("list", {}).verdict == verdict


@pytest.mark.parametrize(
    ("own", "advice", "mended"),
    [
        ({"rules": 'ask :- call("read").'}, "to a file under `policy.files`", ["org/org.dl", "own.dl"]),
        ({"files": ["own.dl"]}, "list that file here too", ["own.dl", "org/org.dl"]),
    ],
)
def test_an_application_is_told_how_to_add_rules(own, advice, mended):
    base = POLICY | {"policy": POLICY["policy"] | {"rules": 'ask :- call("send").'}}
    assert advice in problem(load_spec, layered("policy.default", {"policy": own}, base)).suggestion
    Path("org/org.dl").write_text(RULES)
    Path("own.dl").write_text('ask :- call("read").')
    with closing(Guard.load(layered("policy.default", at("policy.files", mended), base))) as guard:
        assert guard.run("Read it.").check("read", {}).verdict == "ask"


def test_arguments_in_code_keep_to_locks():
    from checkrein.workflows.contract import permitted

    source = layered("flow workflows hooks", {}, unlocked=["trusted.url"], workflows={"validation": "subset"})
    with closing(Guard.load(source)) as guard:
        guard.run(trusted={"url": "acme.example"})
        guard.hook("pre_tool", timeout=1)
        assert [permitted(own, guard.spec) for own in (None, "subset", "strict")] == [
            None,
            "subset",
            "strict",
        ]
        for action in (
            lambda: guard.run(trusted={"email": "eve@example.net"}),
            lambda: guard.hook("pre_tool", timeout=60),
            lambda: permitted("off", guard.spec),
        ):
            with pytest.raises(UsageError, match=r"would hollow out the lock on `\w+` at org/baseline.yaml:"):
                action()
    assert permitted("off", load_spec({})) == "off"


def test_a_locked_check_that_an_adapter_cannot_reach_fails():
    from checkrein.integrations.adapter import Adapter

    with closing(Guard.load(layered("chat", {}, chat={"max_steps": 5}))) as guard:
        assert "cannot apply this check" in problem(Adapter, guard).message
    with closing(Guard.load(layered("flow", {}, chat={"max_steps": 5}))) as guard:
        assert Adapter(guard).guard is guard


REPLAYS = {"duplicate": "replay", "scope": "tenant"}


@pytest.mark.parametrize(
    ("before", "after"),
    [(False, REPLAYS), ({"duplicate": "replay"}, REPLAYS), (REPLAYS, REPLAYS | {"key": ["to"]})],
)
def test_replaying_more_results_across_users_is_no_tightening(before, after):
    base = {"tools": {"send": TOOLS["send"] | {"idempotency": before}}}
    source = layered("tools", at("tools.send.idempotency", after), base)
    assert "the lock on `tools`" in problem(load_spec, source).message
    assert load_spec(
        layered("tools", at("tools.send.idempotency", after | {"duplicate": "deny"}), base)
    ).locks


def test_a_first_list_of_servers_is_no_tightening_where_one_is_required():
    later = at("mcp.allow.urls", ["https://tools.example/mcp"])
    assert load_spec(layered("mcp.allow", later, {})).locks
    source = layered("mcp.allow", later, {"mcp": {"require_allow": True}})
    assert "the lock on `mcp.allow`" in problem(load_spec, source).message
