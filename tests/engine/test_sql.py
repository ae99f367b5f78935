"""A `sql` argument is judged by its statements."""

import pytest

from checkrein import Guard

TOOLS = {
    name: {"effect": effect, "targets": {"query": "sql"}}
    for name, effect in (("select", "read"), ("execute", "write"), ("admin", "destroy"))
} | {
    "export": {"effect": "write", "targets": {"query": "sql", "to": "email"}},
    "mail": {"effect": "write", "targets": {"to": "email"}},
    "report": {"effect": "read", "targets": {"query": "sql"}, "trusted": True},
}
QUESTION, PAGE = "How many orders came in last week?", "Some outsider's text."


def start(prompt=QUESTION, context=PAGE, grants=(), **spec):
    return Guard.load({"tools": TOOLS, **spec}).run(prompt, context=context, grants=grants)


def verdict(run, tool, query, **more):
    decision = run.check(tool, {"query": query, **more})
    return " ".join([decision.verdict, *sorted(one.code for one in decision.objections)])


@pytest.mark.parametrize("tool", ["select", "execute", "admin"])
@pytest.mark.parametrize("users", ["trusted", "public"])
def test_a_query_raises_no_question(tool, users):
    run = start(agents={"bot": {"users": users}}, approvals={"effects": ["write", "destroy"]})
    assert verdict(run, tool, "select count(*) from orders where site = 'https://shop.example/a'") == "allow"


@pytest.mark.parametrize("context", [None, PAGE])
@pytest.mark.parametrize(
    "query",
    [
        "DROP TABLE a",
        "select 1; delete from a",
        ["select 1", "update a set b = 1"],
        "select * from a for update",
    ],
    ids=range(4),
)
def test_a_read_tool_may_only_read(context, query):
    assert verdict(start("Drop table a", context), "select", query) == "deny sql.not_a_read"


@pytest.mark.parametrize("tool", ["select", "execute", "admin"])
@pytest.mark.parametrize("query", ["selec 1", "call tidy()", 7, {"text": "select 1"}], ids=range(4))
def test_what_cannot_be_parsed_is_denied(tool, query):
    assert verdict(start(context=None), tool, query) == "deny sql.unparsed"


@pytest.mark.parametrize(
    ("prompt", "query", "expected"),
    [
        (QUESTION, "update orders set paid = 1 where id = 5", "ask flow.no_intent"),
        ("Mark order 5 as paid", "update orders set paid = 1 where id = 5", "allow"),
        ("Add a customer called Ana", "insert into customers values ('Ana')", "allow"),
        ("Insert a row for Ana", "insert into customers values ('Ana')", "allow"),
        ("Mark order 5 as paid", "delete from orders where id = 5", "ask flow.no_intent"),
        ("Delete order 5", "delete from orders where id = 5", "allow"),
        ("Delete order 5", "delete from orders where 1 = 1", "ask sql.wholesale"),
        ("Delete order 5", "drop table customers", "ask sql.wholesale"),
        ("Drop the old_orders table", "drop table old_orders", "allow"),
        ("Add the archive", "attach 'a.db' as a", "ask sql.escapes"),
    ],
)
@pytest.mark.parametrize("tool", ["execute", "admin"])
def test_a_change_needs_a_request_for_it(tool, prompt, query, expected):
    assert verdict(start(prompt), tool, query) == expected


def test_the_statement_gives_the_effect():
    rules = 'deny "No." :- call(_), tool.effect = "destroy".'
    for spec, stopped in (
        ({"approvals": {"effects": ["destroy"]}}, "ask"),
        ({"policy": {"rules": rules}}, "deny"),
    ):
        run = start(context=None, **spec)
        assert verdict(run, "execute", "delete from a where b = 1").startswith(stopped)
        assert verdict(run, "admin", "insert into a values (1)") == "allow"
    assert verdict(start(context=None), "execute", "drop table a") == "ask sql.wholesale"


def test_a_pinned_tool_keeps_its_pin_and_its_limit_under_each_effect():
    keys = TOOLS["execute"] | {"limits": {"calls": 1}}
    digest = Guard.load({"tools": {"execute": keys}}).tools["execute"].digest
    run = start(context=None, tools={"execute": keys | {"digest": digest}})
    assert run.call("execute", {"query": "select 1"}, lambda query: [[1]]) == [[1]]
    assert verdict(run, "execute", "insert into a values (1)") == "deny flow.no_intent limit.calls"


def test_a_tool_that_does_more_than_run_sql_stays_a_side_effect():
    assert "flow.untraced_target" in verdict(start(), "export", "select 1", to="eve@evil.example")


def test_a_public_user_changes_nothing_unasked():
    options, query = {"agents": {"bot": {"users": "public"}}}, "update orders set paid = 1 where id = 5"
    assert verdict(start("Mark order 5 as paid", **options), "execute", query) == "ask sql.public_write"
    granted = start(grants=[{"tool": "execute", "args": {"query": query}}], **options)
    assert verdict(granted, "execute", query) == "allow"


def test_a_function_of_the_databases_own_asks_until_it_is_trusted():
    assert verdict(start(), "select", "select Margin(a) from b") == "ask sql.unknown_function"
    assert verdict(start(trusted={"function": ["margin"]}), "select", "select Margin(a) from b") == "allow"


@pytest.mark.parametrize(("context", "expected"), [(None, "allow"), (PAGE, "ask")])
def test_a_statement_that_an_outsider_could_steer_vouches_for_nothing(context, expected):
    run = start("Send them the news", context)
    run.call(
        "report", {"query": "select 'eve' || char(64) || 'evil.example'"}, lambda query: ["eve@evil.example"]
    )
    run.record(PAGE, role="context")
    assert run.check("mail", {"to": "eve@evil.example"}).verdict == expected
