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


class PostgresServer:
    """A real PostgreSQL on loopback, with its data in a temporary folder."""

    def __init__(self, folder, settings="-c fsync=off"):
        self._settings = settings
        self._control, self._data = find_postgres(), Path(folder) / "data"
        # It refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._run("initdb", "-o", "--auth=trust --username=checkrein --encoding=UTF8 --no-sync")
        self.start()

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= {self._settings}"
        self._run("start", "-w", "-l", str(self._data / "log"), "-o", options)

    def stop(self):
        self._run("stop", "-w", "-m", "fast")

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

    def new_database(self):
        import psycopg

        server, name = f"postgresql://checkrein@127.0.0.1:{self.port}", f"test_{secrets.token_hex(6)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, *arguments):
        command = [self._control, "-D", self._data, *arguments]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)
