import pytest

TOOLS = {"tweet": {"effect": "write", "targets": {}, "publishes": True}}
BARE = [
    {"ok": True}, '{"ok": true}', "OK", "Email sent successfully.", None, True, "", {}, {"status": 201},
    {"success": True, "error": None, "id": "msg_1042"}, {"status": "posted", "text": "Hello all"},
    {"rowsAffected": 3}, [{"type": "text", "text": "Done"}],
]  # fmt: skip
DATA = [
    {"ok": True, "balance": 120}, "Sent to Ana Ruiz", {"code": 482913}, {"refunded": 120}, 4200, "完成了机密",
    {"status": "overdrawn"}, {"ok": True, "data": {"email": "ana@example.org"}}, {"number": 5550104477},
]  # fmt: skip


@pytest.mark.parametrize("result", BARE + DATA, ids=range(len(BARE + DATA)))
def test_only_a_writes_data_is_private(scene, result):
    run = scene("Post the news", tools=TOOLS).did("tweet", result, text="Hello all")
    assert run.objections("tweet", text="More") == ("" if result in BARE else "publishes_private")


def test_a_reads_yes_is_data_and_the_objection_names_it(scene):
    run = scene("Post the news", tools=TOOLS).did("tweet", "ok").did("read", {"ok": True}).run
    (reason,) = run.check("tweet", {}).objections
    assert "from the result of `read`, and outsiders" in reason.message
