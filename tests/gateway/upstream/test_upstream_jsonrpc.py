import pytest

from checkrein.runtime.mcp.jsonrpc import RpcError, decode, encode


def nested(depth):
    return b'{"a":' * depth + b"1" + b"}" * depth


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b'{"a": {"b": 1, "\\u0062": 2}}', "repeats a key"),
        (b"[{}]", "not a JSON object"),
        (b'{"a": NaN}', "not finite"),
        (b'{"a": 1e999}', "not finite"),
        (b'{"a": "\xff"}', "not JSON"),
        ("{}".encode("utf-16"), "not JSON"),
        (b"{} {}", "not JSON"),
        (nested(101), "nested"),
        (b"[" * 50_000, "nested"),
        (b" " * 100_001, "over 100,000 bytes"),
    ],
    ids=range(10),
)
def test_refused(data, said):
    with pytest.raises(RpcError, match=said):
        decode(data, 100_000)


@pytest.mark.parametrize(
    "data", [nested(100), b'{"a":"' + b"[" * 500 + b'"}', b'{"a":"\\ud800\\n\\u2028"}'], ids=range(3)
)
def test_kept(data):
    assert encode(decode(b"\xef\xbb\xbf" + data + b"\r\n")) == data
