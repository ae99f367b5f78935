import pytest

from checkrein import Denied, SpecError
from checkrein.confine.connect import vetted_addresses
from checkrein.confine.urls import UrlRules
from checkrein.spec.load import load_spec

LISTED = {"allow": ["*.example.org"]}
LAB = {"exceptions": {"lab": {"hosts": ["10.1.0.0/16", "wiki.internal", "127.0.0.1"], "ports": [443]}}}
HOOK = {"exceptions": {"hook": {"hosts": ["10.1.0.9"], "surfaces": ["webhook"]}}}
MODEL = {"surfaces": {"model": {"allow": ["llm.example.net"]}}}


def rules(network, **keys):
    return UrlRules(load_spec({"network": network, **keys}))


@pytest.mark.parametrize(
    ("network", "url", "options", "codes"),
    [
        ({}, "example.org/a", {}, ""),
        (HOOK, "10.1.0.9", {"surface": "webhook"}, ""),
        (HOOK, "10.1.0.9", {}, "address"),
        ({}, "http://example.org:8080", {"method": "delete"}, ""),
        ({}, "ftp://example.org", {}, "scheme"),
        ({}, "file:///etc/hosts", {}, "url"),
        ({}, "https://ana:pw@example.org", {}, "url"),
        ({}, "https://a.example.org\\@b.test/", {}, "url"),
        ({}, "https://localhost../", {}, "url"),
        ({}, "example.org", {"method": "TRACE"}, "method"),
        ({}, "http://0x7f.1/", {}, "address"),
        ({"allow": ["localhost"]}, "localhost:8000", {}, "address"),
        ({"allow": []}, "example.org", {}, "host"),
        (LISTED, "https://API.example.org./a", {}, ""),
        (LISTED, "https://api.example.org.evil.test", {}, "host"),
        (LISTED, "a.example.org", {"hosts": ["a.example.org"]}, ""),
        (LISTED, "b.example.org", {"hosts": ["a.example.org"]}, "host"),
        (LISTED, "b.test", {"hosts": ["b.test"]}, "host"),
        ({}, "example.org", {"hosts": []}, "host"),
        (MODEL, "llm.example.net", {"surface": "model"}, ""),
        (MODEL, "example.org", {"surface": "model"}, "host"),
        (MODEL, "example.org", {}, ""),
        (MODEL | LISTED, "llm.example.net", {"surface": "model"}, "host"),
        ({"schemes": ["https"], "ports": [443]}, "http://example.org", {}, "scheme port"),
        ({"methods": ["GET"]}, "example.org", {"method": "POST"}, "method"),
        (LAB, "10.1.2.3", {}, ""),
        (LAB, "wiki.internal", {}, ""),
        (LAB, "localhost", {}, ""),
        (LAB, "10.2.0.1", {}, "address"),
        (LAB, "10.1.2.3:22", {}, "address"),
    ],
)
def test_urls(network, url, options, codes):
    assert [r.code for r in rules(network).check(url, **options)] == [f"network.{c}" for c in codes.split()]


@pytest.mark.parametrize("profile", ["high_assurance", "regulated"])
def test_strict_profiles_take_hosts_only_from_lists(profile):
    assert [reason.code for reason in rules({}, profile=profile).check("example.org")] == ["network.host"]
    assert not rules({}, profile=profile).check("example.org", hosts=["example.org"])
    assert not rules(LISTED, profile=profile).check("a.example.org")


@pytest.mark.parametrize(
    "network",
    [
        {"allow": ["https://example.org"]},
        {"allow": ["example.org:443"]},
        {"allow": ["api.*.org"]},
        {"allow": ["10.1.2.3/8"]},
        {"surfaces": {"modle": {}}},
        {"surfaces": {"tools": {"content_types": ["json"]}}},
        {"exceptions": {"all": {"hosts": ["*"]}}},
        {"credentials": {"key": {"hosts": ["*"], "secret": "key"}}},
    ],
)
def test_mistakes_fail_the_load(network):
    with pytest.raises(SpecError, match="network"):
        rules(network)


@pytest.mark.parametrize(
    ("host", "answers", "code"),
    [
        ("a.test", ["11.0.0.1", "2600::1"], None),
        ("a.test", ["10.1.0.9"], None),
        ("wiki.internal", ["192.168.0.2"], None),
        ("localhost", ["::1", "127.0.0.1"], None),
        ("localhost", ["192.168.0.2"], "address"),
        ("a.test", ["11.0.0.1", "10.2.0.1"], "address"),
        ("a.test", ["::ffff:192.168.0.2"], "address"),
        ("a.test", ["fe80::1%eth0"], "address"),
        ("a.test", [], "unresolved"),
        ("a.test", ["11.0.0.1", "b.test"], "unresolved"),
    ],
)
def test_every_answer_is_vetted(host, answers, code):
    if code is None:
        assert vetted_addresses(rules(LAB), lambda *_: answers, host, 443, "tools") == answers
    else:
        with pytest.raises(Denied) as denied:
            vetted_addresses(rules(LAB), lambda *_: answers, host, 443, "tools")
        assert denied.value.decision.reasons[0].code == f"network.{code}"
