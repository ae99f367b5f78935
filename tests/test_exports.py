import subprocess
import sys

import pytest

import checkrein

PUBLIC = {
    *("Guard", "Run", "Permit", "Reply", "ChatPaused", "Decision", "Reason", "Verdict"),
    *("AddMessage", "HookEvent", "Identity", "ModelJudge", "Objection", "Rewrite"),
    *("ModelReader", "ReaderRequest", "ConfirmationRequired"),
    *("Answer", "ApprovalRequest", "Origin", "Probabilistic", "terminal_approver"),
    *(
        "CheckreinError",
        "SpecError",
        "StoreError",
        "ToolTimeout",
        "Unguardable",
        "UsageError",
        "Denied",
        "ApprovalRequired",
        "current_run",
        "explain",
    ),
}


def test_the_export_list():
    assert set(checkrein.__all__) == PUBLIC
    assert {getattr(checkrein, name).__name__ for name in dir(checkrein)} == PUBLIC
    with pytest.raises(AttributeError, match="Gaurd"):
        _ = checkrein.Gaurd


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import checkrein", {"checkrein.core", "pydantic", "orjson", "sqlalchemy", "asyncio"}),
        (
            "import checkrein; checkrein.Guard.load().run('Hi').check('x', {})",
            {"sqlalchemy", "alembic", "lark"},
        ),
    ],
)
def test_imports_stay_light(code, unwanted):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "checkrein" in loaded
    assert not loaded & unwanted
