"""Tests reach only loopback. These send nothing: they read the kernel's tables and raise audit events."""

import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

LOOPBACK_ONLY = Path(__file__).parent.parent / "checks/loopback-only.sh"
INTERNET = SimpleNamespace(family=socket.AF_INET6)


def network_of_a_child(*wrapper):
    """The interfaces that exist, and those that any route uses."""

    def table(name):
        return subprocess.check_output([*wrapper, "cat", f"/proc/net/{name}"], text=True).splitlines()

    interfaces = {line.partition(":")[0].strip() for line in table("dev")[2:]}
    routed = {line.split()[0] for line in table("route")[1:]}
    if Path("/proc/net/ipv6_route").exists():
        routed |= {line.split()[-1] for line in table("ipv6_route")}
    return interfaces, routed


def assert_only_loopback(interfaces, routed):
    # The kernel puts these in every namespace, switched off, once their modules are loaded.
    tunnels = {"tunl0", "sit0", "gre0", "gretap0", "erspan0", "ip_vti0", "ip6_vti0", "ip6tnl0", "ip6gre0"}
    assert interfaces - tunnels == {"lo"}
    assert routed <= {"lo"}


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has network namespaces.")
def test_the_wrapper_leaves_only_loopback():
    assert_only_loopback(*network_of_a_child(LOOPBACK_ONLY))


@pytest.mark.skipif(
    sys.platform != "linux" or not {"MAKELEVEL", "CI"} & set(os.environ), reason="Needs `make test` on Linux."
)
def test_a_child_of_this_run_has_only_loopback():
    assert_only_loopback(*network_of_a_child())


@pytest.mark.parametrize("event", ["socket.connect", "socket.sendto", "socket.sendmsg"])
def test_this_process_sends_only_to_loopback(event):
    for host in ("127.0.0.1", "127.8.0.1", "::1", "::ffff:127.0.0.1", "localhost"):
        sys.audit(event, INTERNET, (host, 80))
    for host in ("192.0.2.1", "2001:db8::1", "::ffff:192.0.2.1", "example.test"):
        with pytest.raises(OSError, match="only loopback"):
            sys.audit(event, INTERNET, (host, 80))


@pytest.mark.parametrize("event", ["socket.getaddrinfo", "socket.gethostbyname"])
def test_this_process_asks_no_name_server(event):
    for host in (None, "localhost", b"localhost", "127.1", "192.0.2.1", "::1"):
        sys.audit(event, host)
    for host in ("example.test", b"example.test", "localhost.example.test"):
        with pytest.raises(socket.gaierror, match="only localhost"):
            sys.audit(event, host)
