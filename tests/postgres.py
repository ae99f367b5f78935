"""What stands around PostgreSQL in production: a standby to fail over to, and a pooler. All is on loopback."""

import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.store.server import PostgresServer, free_port, server_user

STANDBY_SETTINGS = "-c fsync=off -c wal_retrieve_retry_interval=100ms"
POOLER_SETTINGS = """
[databases]
* = host=127.0.0.1 port={server} user=checkrein
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = {size}
server_round_robin = 1
server_login_retry = 1
logfile = {folder}/log
"""


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"Still false after {seconds} s: {condition}"
        time.sleep(0.02)


class Cluster:
    """A primary whose commits wait for a streaming standby."""

    def __init__(self, primary, standby):
        self.primary, self.standby = primary, standby
        _configure(primary, "synchronous_standby_names = '*'")
        wait_until(lambda: primary.execute("SELECT sync_state FROM pg_stat_replication") == [("sync",)])

    def new_database(self):
        """Its URL names both servers."""
        name = self.primary.new_database().rpartition("/")[2]
        return f"postgresql://checkrein@127.0.0.1:{self.primary.port},127.0.0.1:{self.standby.port}/{name}"

    def crash_primary(self):
        self.primary.stop("immediate")

    def make_primary_read_only(self):
        """Its connections stay open."""
        _configure(self.primary, "default_transaction_read_only = on")
        wait_until(lambda: self.primary.execute("SHOW transaction_read_only") == [("on",)])

    def promote_standby(self):
        self.standby.promote()


@contextmanager
def cluster():
    """A new `Cluster`, good for one failover."""
    with ExitStack() as stack:

        def start(**options):
            server = PostgresServer(stack.enter_context(tempfile.TemporaryDirectory()), **options)
            stack.callback(lambda: server.is_running and server.stop("immediate"))
            return server

        primary = start()
        yield Cluster(primary, start(follows=primary, settings=STANDBY_SETTINGS))


@contextmanager
def pgbouncer(server, size=4):
    """PgBouncer in transaction mode. Yields a function from a URL of `server` to the pooler's URL for it."""
    program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
    with tempfile.TemporaryDirectory() as folder:
        port, settings = free_port(), Path(folder) / "pgbouncer.ini"
        settings.write_text(POOLER_SETTINGS.format(server=server.port, port=port, size=size, folder=folder))
        with subprocess.Popen([program, "--quiet", settings], user=server_user(folder), cwd="/") as process:
            try:
                wait_until(lambda: _listens(port))
                yield lambda url: url.replace(f":{server.port}/", f":{port}/")
            finally:
                process.kill()


def _configure(server, setting):
    server.execute(f"ALTER SYSTEM SET {setting}")
    server.execute("SELECT pg_reload_conf()")


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
