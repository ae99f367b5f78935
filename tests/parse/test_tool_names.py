import pytest

from checkrein.parse.tool_names import effect_of

CASES = {
    "read": "mcp__github__get_file_contents jira_search slack_list_channels get_merge_request listTrash",
    "write": "create_issue execute_sql browser_click search_and_replace remove_label browser_drag_and_drop "
    "mcp__trash__add_note list_create",
    "destroy": "mcp__github__delete_repository dropTable reset-branch find_and_delete list_delete r2_bucket_delete",
}


@pytest.mark.parametrize(("effect", "name"), [(key, name) for key in CASES for name in CASES[key].split()])
def test_effect(effect, name):
    assert effect_of(name) == effect
