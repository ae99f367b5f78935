import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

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


class PostgresServer:
    """A real PostgreSQL on loopback, with its data in a temporary folder."""

    def __init__(self, folder):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")) or [shutil.which("pg_ctl")]
        if not found[-1]:
            pytest.skip("PostgreSQL is not installed.")
        self._control, self._data = found[-1], Path(folder) / "data"
        # It refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._run("initdb", "-o", "--auth=trust --username=checkrein --encoding=UTF8 --no-sync")
        self.start()

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        self._run("start", "-w", "-l", str(self._data / "log"), "-o", options)

    def stop(self):
        self._run("stop", "-w", "-m", "fast")

    def new_database(self):
        import psycopg

        server, name = f"postgresql://checkrein@127.0.0.1:{self.port}", f"test_{secrets.token_hex(6)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, *arguments):
        command = [self._control, "-D", self._data, *arguments]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)


@pytest.fixture(scope="session")
def postgres():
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
