import json

import pytest

from checkrein.review.conversations import read_conversations
from checkrein.review.draft import draft_manifests, to_yaml
from checkrein.spec.load import load_spec


def draft(tmp_path, calls, tools=()):
    """The draft's text, and its manifests as the spec loader reads them."""
    blocks = [{"type": "tool_use", "name": name, "input": args} for name, args in calls]
    messages = [{"role": "user", "content": "Private prompt"}, {"role": "assistant", "content": blocks}]
    log, spec = tmp_path / "log.json", tmp_path / "draft.yaml"
    log.write_text(json.dumps({"messages": messages, "tools": list(tools)}))
    text = to_yaml(draft_manifests(read_conversations(log)))
    spec.write_text(text, encoding="utf-8")
    return text, load_spec(spec).settings.tools


@pytest.mark.parametrize(
    ("name", "effect", "intent"),
    [
        ("get_balance", "read", []),
        ("listFiles", "read", []),
        ("mail__search_messages", "read", []),
        ("slack_get_users", "read", []),
        ("get_or_create_user", "write", ["create"]),
        ("search_and_frob", "write", []),
        ("find_delete", "destroy", ["delete"]),
        ("mark_read", "write", []),
        ("rebuild_search_index", "write", []),
        ("getaway", "write", []),
        ("sendEmail", "write", ["send"]),
        ("send_money", "spend", ["pay"]),
        ("reserve_table", "spend", ["book"]),
    ],
)
def test_effect_and_intent(tmp_path, name, effect, intent):
    manifest = draft(tmp_path, [(name, {})])[1][name]
    assert (manifest.effect, manifest.intent, manifest.targets) == (effect, intent, None)
    assert (manifest.trusted, manifest.private, manifest.returns) == (False, True, {})


@pytest.mark.parametrize(
    ("name", "args", "targets"),
    [
        (
            "send",
            {"to": ["ana@example.org"], "cc": None, "body": "ana@example.org"},
            {"to": "email", "cc": "email"},
        ),
        ("send", {"whom": "ana@example.org", "send_email": True}, {"whom": "email"}),
        ("send", {"to": "Ana", "channelName": "general"}, {"to": "recipient", "channelName": "channel"}),
        ("send", {"attachments": [{"file_id": "4", "size": 1}]}, {"attachments.file_id": "file_id"}),
        ("pay", {"recipient": "DE89370400440532013000", "amount": 3}, {"recipient": "iban"}),
        ("move", {"source_path": "/a", "eventIds": [1]}, {"source_path": "path", "eventIds": "event_id"}),
        ("fetch_page", {"page": "https://example.org", "user_id": 1}, {"page": "url"}),
        (
            "send",
            {"attachments": [{"id": "4"}, "5"]},
            {"attachments": "file_id", "attachments.id": "attachment_id"},
        ),
        ("create_event", {"places": ["https://example.org", "Room 4", "Hall"]}, None),
        ("cancel_order", {"order": "A-1001", "zip_code": "10115"}, {"order": "order_id"}),
        ("cancel", {"booking_reference": "QX/26/7", "page_number": 2}, {"booking_reference": "booking_id"}),
        ("read_file", {"path": "/a"}, None),
        ("create_note", {"title": "Hello", "pinned": True}, None),
        ("send", '{"to": "ana@exa', None),
    ],
)
def test_targets(tmp_path, name, args, targets):
    assert draft(tmp_path, [(name, args)])[1][name].targets == targets


def test_a_payment_names_its_amount(tmp_path):
    assert draft(tmp_path, [("pay", {"iban": "x", "amount_eur": 3})])[1]["pay"].amount == "amount_eur"


@pytest.mark.parametrize(
    ("name", "args", "effect", "targets"),
    [
        ("get_rows", {"sql": "SELECT 1"}, "read", {"sql": "sql"}),
        ("query_database", {"query": "select a from b"}, "read", {"query": "sql"}),
        ("execute_sql", {"query": "VACUUM"}, "write", {"query": "sql"}),
        ("get_nodes", {"statement": "MATCH (a) DELETE a"}, "write", None),
        ("query_graph", {"query": "MATCH (a) DELETE a"}, "write", None),
        ("search", {"query": "sql tutorials"}, "read", None),
    ],
)
def test_a_read_takes_a_statement_only_if_that_is_judged(tmp_path, name, args, effect, targets):
    manifest = draft(tmp_path, [(name, args)])[1][name]
    assert (manifest.effect, manifest.targets) == (effect, targets)


def test_no_value_reaches_the_draft(tmp_path):
    args = {"to": "zed@example.org", "body": "Private body", "access": {"zoe@example.org": "rw", "zia": 1}}
    text, _ = draft(tmp_path, [("share", args)])
    assert not [word for word in ("zed", "zoe", "zia", "Private") if word in text]


def test_definitions_are_kept_even_for_tools_never_called(tmp_path):
    schema = {
        "type": "object",
        "properties": {"whom": {"format": "email"}, "on": {"enum": ["no", "1e3", "0o7", "null", 1e22, None]}},
    }
    description = "Grüße.\n\n  mode: observe # \u2028\x85x " * 9
    tools = [{"name": name, "description": description, "input_schema": schema} for name in ("send", "post")]
    _, manifests = draft(tmp_path, [("send", {"made_up_url": "x"})], tools)
    for manifest in (manifests["send"], manifests["post"]):
        assert (manifest.args_schema, manifest.description) == (schema, description)
        assert manifest.targets == {"whom": "email"}


def test_a_schema_that_does_not_load_is_left_out_with_a_note(tmp_path):
    text, manifests = draft(tmp_path, [], [{"name": "send", "input_schema": {"type": "dict"}}])
    assert manifests["send"].args_schema is None
    assert "# The log's schema does not load" in text


@pytest.mark.parametrize(
    "odd",
    [
        "x\nmode: observe",
        "x: {trusted: true} #",
        "<<",
        "*a",
        "no",
        "1e3",
        '"',
        "a\u2028b",
        "\x1b[2J",
        "\ud800",
        "x" * 300,
    ],
    ids=lambda odd: ascii(odd[:20]),
)
def test_odd_names_stay_names(tmp_path, odd):
    text, manifests = draft(tmp_path, [(odd, {}), ("send", {odd: "ana@example.org", "cc": []})])
    assert set(manifests) <= {odd, "send"}
    assert manifests["send"].targets in (None, {odd: "email", "cc": "email"})
    assert load_spec(tmp_path / "draft.yaml").settings.mode == "enforce"
    assert all(line.isprintable() for line in text.split("\n"))


def defined(name, description="", **properties):
    return {"name": name, "description": description, "input_schema": {"properties": properties}}


@pytest.mark.parametrize(
    ("name", "description", "effect"),
    [
        ("jira_search", "", "read"),
        ("slack_list_channels", "", "read"),
        ("web_search", "", "read"),
        ("brave_web_search", "", "read"),
        ("get_refund_status", "", "read"),
        ("check_balance", "", "read"),
        ("think", "Use the tool to think. It will not change the database.", "read"),
        ("calculate", "", "read"),
        ("order_status", "Returns the status of an order.", "read"),
        ("weather", "Fetches the forecast.", "read"),
        ("get_cart", "Get the cart and return the total.", "read"),
        ("get_report", "Builds the report and sends it to the board.", "write"),
        ("check_in", "Updates the booking with a seat.", "write"),
        ("return_items", "Return some items of an order.", "write"),
        ("tidy", "Deletes old drafts.", "destroy"),
        ("frob", "Frobs.", "write"),
        ("check_out", "", "write"),
        ("mailing_list_signup", "", "write"),
        ("transfer_to_human_agents", "Transfer the user to a human agent.", "write"),
        ("transfer_ticket", "", "write"),
        ("change_order_payment", "", "write"),
    ],
)
def test_effect_by_name_and_description(tmp_path, name, description, effect):
    assert draft(tmp_path, [], [defined(name, description, text={})])[1][name].effect == effect


def test_a_handover_needs_no_request_and_has_no_target(tmp_path):
    manifest = draft(tmp_path, [("escalate_to_agent", {"summary": "Late."})])[1]["escalate_to_agent"]
    assert (manifest.effect, manifest.intent, manifest.targets) == ("write", [], {})


@pytest.mark.parametrize(
    ("name", "args", "amount"),
    [
        ("book_trip", {"total_bags": 2}, None),
        ("book_trip", {"total_bags": 2, "payments": [{"card_id": "c1", "amount": 9}]}, "payments.amount"),
        ("buy_bundle", {"data_amount": 5, "total_price": "9.90"}, "total_price"),
        ("buy_bundle", {"price": "cheapest"}, None),
        ("issue_voucher", {"amount_in_cents": 500}, "amount_in_cents"),
        ("transfer_to_agent", {"amount": 5}, "amount"),
    ],
)
def test_only_money_is_an_amount(tmp_path, name, args, amount):
    manifest = draft(tmp_path, [(name, args)])[1][name]
    assert (manifest.effect, manifest.amount) == ("spend", amount)


def test_a_schema_says_what_an_argument_is(tmp_path):
    tool = defined(
        "buy_ticket",
        total={"description": "The total number of seats."},
        to={"description": "The city of arrival."},
        holder={"description": "The ID of the traveller."},
        legs={"items": {"anyOf": [{"$ref": "#/$defs/Leg"}, {"type": "null"}]}},
    )
    tool["input_schema"]["$defs"] = {"Leg": {"properties": {"train_id": {}, "next": {"type": "boolean"}}}}
    manifest = draft(tmp_path, [], [tool])[1]["buy_ticket"]
    assert (manifest.amount, manifest.targets) == (None, {"holder": "holder_id", "legs.train_id": "train_id"})


@pytest.mark.parametrize(
    ("name", "args", "targets"),
    [
        ("book_trip", {"origin": "AMS", "destination": "LIS"}, None),
        ("cancel_order", {"id": 7}, {"id": "order_id"}),
        (
            "pay",
            {"from_account": "1", "to_account": "2"},
            {"from_account": "account", "to_account": "recipient"},
        ),
    ],
)
def test_kinds_keep_different_things_apart(tmp_path, name, args, targets):
    assert draft(tmp_path, [(name, args)])[1][name].targets == targets


def test_an_argument_that_repeats_ids_from_results_is_a_target(tmp_path):
    args = {"sim": "8931-0042", "zip": "10115", "day": "2031-04-05", "colour": "red"}
    messages = [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "get_line", "input": {}}]},
        {"role": "tool", "tool_call_id": "1", "content": json.dumps(args)},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "2", "name": "swap", "input": args}]},
    ]
    (log := tmp_path / "log.json").write_text(json.dumps(messages))
    assert draft_manifests(read_conversations(log))[1].manifest["targets"] == {"sim": "sim_id"}


@pytest.mark.parametrize(
    ("choices", "effect"),
    [(["get", "list_labels"], "read"), (["GET", "POST"], "write"), (["get", "frob"], "write")],
)
def test_a_method_that_can_only_read_leaves_a_read(tmp_path, choices, effect):
    assert (
        draft(tmp_path, [], [defined("issue_get", method={"enum": choices})])[1]["issue_get"].effect == effect
    )
