import json

import pytest

from benchmarks.mcp import drafts
from checkrein.review.draft import draft_tool
from checkrein.runtime.mcp.pins import definition_of

READ_ONLY, DESTRUCTIVE = {"readOnlyHint": True}, {"readOnlyHint": False, "destructiveHint": True}


def listed(name, description="", hints=None, **properties):
    schema = {"type": "object", "properties": properties or {"item_id": {}}}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints}


def drafted(tool):
    draft = draft_tool(definition_of("server", tool), tool)
    return draft.manifest["effect"] + ("?" if draft.doubt else "")


@pytest.mark.parametrize(
    ("tool", "expected"),
    [
        (listed("frob"), "write?"),
        (listed("frob", hints=READ_ONLY), "read?"),
        (listed("frob", hints=DESTRUCTIVE), "destroy?"),
        (listed("frob", hints={"readOnlyHint": "yes"}), "write?"),
        (listed("frob", hints=["readOnlyHint"]), "write?"),
        (listed("get_item", hints=DESTRUCTIVE), "write?"),
        (listed("get_item", hints=READ_ONLY | {"destructiveHint": True}), "read"),
        (listed("update_item", hints=DESTRUCTIVE), "write"),
        (listed("add_item", hints=DESTRUCTIVE), "write?"),
        (listed("send_item", hints=READ_ONLY), "write?"),
        (listed("run_job", hints=READ_ONLY, command={}), "write?"),
        (listed("list_events", "Lists events.", action={}), "read?"),
        (listed("fetch", "Fetches a URL.", method={}), "write?"),
        (listed("item_history", "Lists the changes."), "read"),
        (listed("post_get", "Gets a post."), "read"),
        (listed("headlines", "Shop | Retrieves the news."), "read?"),
        (listed("convert_time", zone={}), "read?"),
        (listed("convert_lead"), "write"),
        (listed("resolve_alert", "Resolves an alert.", alert={}), "write?"),
        (listed("report_spam", "Reports a message as spam."), "write?"),
        (listed("rollover_search_index", "Rollover the index."), "write?"),
        (listed("get_item", "Use it to find an id. Use that to edit and then delete the item."), "read"),
        (listed("get_item", "Gets an item. Deletes it afterwards.", READ_ONLY), "destroy?"),
        (listed("find_copies", "Finds copies, deleting all but one."), "destroy?"),
        (listed("take_item", "Returns an item and removes it from the queue."), "destroy"),
        (listed("empty_folder"), "destroy?"),
        (listed("create_empty_folder"), "write"),
        (listed("items", action={"enum": ["list", "delete"]}), "destroy?"),
        (listed("place_order", amount={}, item_id={}), "spend"),
        (listed("create_number", "Purchases a phone number."), "spend?"),
        (listed("create_payment_link"), "write"),
        (listed("query", "Runs a read-only query.", sql={}), "read"),
        (listed("query", "Executes any statement.", sql={}), "write"),
    ],
    ids=lambda value: value["name"] if isinstance(value, dict) else value,
)
def test_effect_and_doubt(tool, expected):
    assert drafted(tool) == expected


@pytest.mark.parametrize(
    "name",
    [
        "delete_item",
        "items.purge",
        "dropTable",
        "list_and_remove",
        "wipe__list",
        "get_" + "x" * 60 + "_delete",
    ],
)
def test_no_claim_makes_a_read_of_a_name_that_destroys(name):
    assert drafted(listed(name, "Lists the items. It is read-only.", READ_ONLY)) == "destroy?"


def test_the_benchmark_prints_counts_and_no_names(tmp_path, monkeypatch, capsys):
    rows = [(listed("frob", hints=READ_ONLY), "destroy"), (listed("get_item"), "read")]
    file = tmp_path / "tools.jsonl"
    file.write_text(
        "".join(json.dumps({"server": "s", "tool": one, "effect": true}) + "\n" for one, true in rows)
    )
    monkeypatch.setattr("sys.argv", ["drafts", str(file)])
    drafts.main()
    hinted, bare = capsys.readouterr().out.split("Without hints")
    assert "1 of 2 right" in hinted
    assert ("as a read: 1" in hinted, "as a read: 0" in bare, "frob" in hinted + bare) == (True, True, False)
