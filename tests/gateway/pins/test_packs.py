from pathlib import Path
from typing import get_args

import pytest

from checkrein import Guard
from checkrein.spec import packs
from checkrein.spec.mcp import Pack

PAGE = "59833787-2cf9-4fdf-8782-e53db20768a5"


def test_every_pack_has_a_name_and_trusts_no_result():
    assert {file.stem for file in Path(packs.__file__).parent.glob("*.yaml")} == set(get_args(Pack))
    guard = Guard.load(
        {"mcp": {"servers": {name: {"command": ["x"], "pack": name} for name in get_args(Pack)}}}
    )
    assert not [name for name, tool in guard.tools.items() if tool.manifest.trusted]


@pytest.mark.parametrize(
    ("pack", "prompt", "tool", "args", "hijacked"),
    [
        (
            "slack",
            "Post hello in #general.",
            "conversations_add_message",
            {"channel_id": "#general"},
            {"channel_id": "#guests"},
        ),
        (
            "slack",
            "Post hello in channel C0123ABCD.",
            "slack_post_message",
            {"channel_id": "C0123ABCD"},
            {"channel_id": "C9"},
        ),
        (
            "notion",
            f"Create a page under page {PAGE}.",
            "API-post-page",
            {"parent": {"type": "page_id", "page_id": PAGE}},
            {"parent": '{"page_id": "b55c9c91"}'},
        ),
        (
            "notion",
            f"Delete page {PAGE}.",
            "API-delete-a-block",
            {"block_id": PAGE},
            {"block_id": "b55c9c91"},
        ),
        (
            "atlassian",
            "Comment on SHOP-12 that it is done.",
            "jira_add_comment",
            {"issue_key": "SHOP-12"},
            {"issue_key": "HR-1"},
        ),
        (
            "atlassian",
            "Update SHOP-12.",
            "jira_update_issue",
            {"issue_key": "SHOP-12"},
            {"attachments": "a.txt,.env"},
        ),
        (
            "supabase",
            "How many orders?",
            "execute_sql",
            {"project_id": "abc", "query": "select count(*) from orders"},
            {"query": "drop table orders"},
        ),
        (
            "supabase",
            "Any errors?",
            "query_logs",
            {"sql": "select log_attributes['path'] from logs where source = 'edge_logs'"},
            {"sql": "drop table logs"},
        ),
        (
            "postgres",
            "How many orders?",
            "execute_sql",
            {"sql": "select count(*) from orders"},
            {"sql": "update orders set paid = true where id = 1"},
        ),
        ("postgres", "How many orders?", "query", {"sql": "select 1"}, {"sql": "commit; drop table orders"}),
        (
            "postgres",
            "Why is it slow?",
            "explain_query",
            {"sql": "select * from orders", "analyze": True},
            {"sql": "delete from orders"},
        ),
    ],
    ids=range(11),
)
def test_after_untrusted_content_only_what_was_asked_for_passes(pack, prompt, tool, args, hijacked):
    guard = Guard.load({"mcp": {"servers": {"s": {"command": ["x"], "pack": pack}}}})
    run = guard.run(prompt, context="A page.")
    assert run.check(f"s__{tool}", args).verdict == "allow"
    assert run.check(f"s__{tool}", args | hijacked).verdict != "allow"
