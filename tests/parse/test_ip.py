import pytest

from checkrein.parse.ip import host_class
from checkrein.parse.url import Hosts, parse_url, without_credentials

CLASSES = {
    "loopback": "127.0.0.1 127.9.9.9 127.1 2130706433 0x7f000001 0177.0.0.1 0x7f.1 127.0.0.1. ①②⑦.0.0.1 "
    "%31%32%37.0.0.1 [::1] [0:0:0:0:0:0:0:1] [::ffff:127.0.0.1] [64:ff9b::7f00:1] [2002:7f00:1::] "
    "localhost LOCALHOST. app.localhost ip6-localhost",
    "unspecified": "0 0.0.0.0 0.1.2.3 [::]",
    "private": "10.0.0.1 172.16.0.0 172.31.255.255 192.168.1.1 [fd12::1] [::ffff:a00:1] nas.local db.internal",
    "link-local": "169.254.0.1 [fe80::1]",
    "carrier-grade NAT": "100.64.0.0 100.127.255.255",
    "metadata": "169.254.169.254 2852039166 [::ffff:a9fe:a9fe] [fd00:ec2::254] 100.100.100.200 "
    "168.63.129.16 metadata.google.internal",
    "multicast": "224.0.0.1 239.255.255.250 [ff02::1]",
    "reserved": "255.255.255.255 198.18.0.1 192.0.2.1 [2001::1] [::7f00:1] [64:ff9b:1::1] [2001:db8::1]",
    None: "11.0.0.1 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 [2600::1] [64:ff9b::b00:1] "
    "[::ffff:11.0.0.1] example.org localhost.example.org notlocalhost metadata.example.org host1",
}


@pytest.mark.parametrize(
    ("host", "kind"), [(h, kind) for kind, hosts in CLASSES.items() for h in hosts.split()]
)
def test_every_spelling_has_its_class(host, kind):
    assert host_class(parse_url(f"https://{host}/").hostname) == kind


@pytest.mark.parametrize(
    ("pattern", "host", "listed"),
    [
        ("Example.org.", "example.org", True),
        ("example.org", "a.example.org", False),
        ("*.example.org", "a.b.example.org", True),
        ("*.example.org", "example.org", False),
        ("*.example.org", "badexample.org", False),
        ("bücher.example", "xn--bcher-kva.example", True),
        ("10.1.0.0/16", "10.1.2.3", True),
        ("10.1.0.0/16", "10.1.2.3.example.org", False),
        ("::1", "[::1]", True),
        ("*", "example.org", True),
        ("https://example.org", "example.org", False),
    ],
)
def test_host_patterns(pattern, host, listed):
    assert (host in Hosts([pattern])) is listed


@pytest.mark.parametrize(
    ("url", "recorded"),
    [
        ("https://ana:pw@example.org:8443/a?key=1#b", "https://example.org:8443"),
        ("example.org/hook/abc", "https://example.org"),
        ("data:text/plain,abc", "(not a URL)"),
        ("http://[", "(not a URL)"),
    ],
)
def test_records_keep_only_the_origin(url, recorded):
    assert without_credentials(url) == recorded
