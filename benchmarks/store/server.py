"""A throwaway PostgreSQL, for the benchmark and the tests."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path


def find_postgres():
    return max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None) or shutil.which("pg_ctl")


def _signal(processes, number):
    for process in processes:
        with suppress(ProcessLookupError):
            os.kill(int(process), number)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def server_user(folder):
    """Who runs a server, and is given its `folder`. PostgreSQL and PgBouncer refuse to run as root."""
    if os.geteuid() != 0:
        return None
    shutil.chown(folder, "postgres")
    return "postgres"


class PostgresServer:
    """A real PostgreSQL on loopback, with its data in a temporary folder. It may be another's standby."""

    def __init__(self, folder, settings="-c fsync=off", *, follows=None):
        self._settings = settings
        self._control, self._data = find_postgres(), Path(folder) / "data"
        self._user, self.port = server_user(folder), free_port()
        if follows:
            copy = [Path(self._control).with_name("pg_basebackup"), "-D", self._data, "-d", follows.url()]
            options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
            subprocess.run([*copy, *options], user=self._user, cwd="/", check=True)
        else:
            self._run("initdb", "-o", "--auth=trust --username=checkrein --encoding=UTF8 --no-sync")
        self.start()

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= {self._settings}"
        self._run("start", "-w", "-l", str(self._data / "log"), "-o", options)

    def stop(self, mode="fast"):
        """The mode `immediate` is a crash."""
        self._run("stop", "-w", "-m", mode)

    def promote(self):
        self._run("promote", "-w")

    @property
    def is_running(self):
        return (self._data / "postmaster.pid").exists()

    @contextmanager
    def paused(self):
        """Freeze the server's processes. Its sockets stay open, and nothing answers."""
        main = int((self._data / "postmaster.pid").read_text().split()[0])
        os.kill(main, signal.SIGSTOP)
        command = ["pgrep", "-P", str(main)]
        children = subprocess.run(command, capture_output=True, check=True).stdout.split()
        try:
            _signal(children, signal.SIGSTOP)
            yield
        finally:
            _signal([*children, main], signal.SIGCONT)

    def url(self, database="postgres"):
        return f"postgresql://checkrein@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        """Returns the rows, if there are any."""
        import psycopg

        with psycopg.connect(self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        name = f"test_{secrets.token_hex(6)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _run(self, *arguments):
        command = [self._control, "-D", self._data, *arguments]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)
