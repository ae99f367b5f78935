import os

import pytest


@pytest.fixture(autouse=True)
def _isolated(tmp_path_factory, monkeypatch):
    """No test sees the user's state, key or spec, or another test's."""
    for name in [name for name in os.environ if name.startswith("CHECKREIN_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("CHECKREIN_STATE", str(tmp_path_factory.mktemp("state") / "checkrein"))
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


def _fail_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped in CI: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_skipped_in_ci((yield))
