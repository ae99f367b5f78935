import gc
import os
import secrets
import sys
import tempfile

import pytest

from benchmarks.store.server import PostgresServer, find_postgres
from checkrein.spec import baseline
from tests.loopback import refuse_other_hosts

sys.addaudithook(refuse_other_hosts)


def pytest_configure():
    """Nothing turns the machine-wide baseline off, so it would apply to every process that a test starts."""
    if baseline.may_exist(baseline.MACHINE_FILE):
        raise pytest.UsageError(f"{baseline.MACHINE_FILE} would apply to the tests. Run them in a container.")


def pytest_collection_finish():
    """The frameworks that the tests import make every full collection take seconds."""
    gc.freeze()


@pytest.fixture
def machine_baseline(tmp_path_factory, monkeypatch):
    """A stand-in for the machine-wide file, in this process only."""
    file = tmp_path_factory.mktemp("machine") / "baseline.yaml"
    monkeypatch.setattr(baseline, "MACHINE_FILE", str(file))
    return file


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


@pytest.fixture(scope="session")
def postgres():
    if not find_postgres():
        pytest.skip("PostgreSQL is not installed.")
    with tempfile.TemporaryDirectory() as folder:
        server = PostgresServer(folder)
        yield server
        server.stop()


@pytest.fixture(params=["sqlite", "postgresql"])
def state(request, monkeypatch, _isolated):
    """An empty store of each kind, which CHECKREIN_STATE names too."""
    if request.param == "postgresql":
        monkeypatch.setenv("CHECKREIN_STATE", request.getfixturevalue("postgres").new_database())
        monkeypatch.setenv("CHECKREIN_MASTER_KEY", secrets.token_hex(32))
    return os.environ["CHECKREIN_STATE"]


@pytest.fixture(scope="session")
def _identity_provider():
    from tests.identity_provider import started

    with started() as provider:
        yield provider


@pytest.fixture
def identity_provider(_identity_provider):
    _identity_provider.reset()
    return _identity_provider
