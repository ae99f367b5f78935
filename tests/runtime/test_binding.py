from base64 import urlsafe_b64encode

import pytest

from checkrein import Denied
from checkrein.runtime.binding import Binding, sign, verify
from checkrein.store import Store

URL = "https://api.example.com/orders?page=2"
NOW = 1_800_000_000


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "state")
    yield store
    store.close()


def refusal(*request):
    with pytest.raises(Denied) as caught:
        verify(*request)
    return caught.value.decision.reasons[0].code


@pytest.mark.parametrize("tenant", ["acme", None, "", "a.b\r\nx: ü"])
@pytest.mark.parametrize(
    ("method", "url", "age"),
    [
        ("POST", URL, 0),
        ("post", "https://API.example.com:443/orders?page=2#top", 60),
        ("POST", URL, -5),
    ],
)
def test_a_binding_names_its_run_and_tenant(store, tenant, method, url, age):
    value = sign(store, "run_1", tenant, "POST", URL, NOW)
    assert value.isascii()
    assert value.isprintable()
    assert verify(store, value, method, url, NOW + age) == Binding("run_1", tenant, NOW)


@pytest.mark.parametrize(
    ("method", "url", "age", "code"),
    [
        ("DELETE", URL, 0, "invalid"),
        ("POST", "http://api.example.com/orders?page=2", 0, "invalid"),
        ("POST", "https://www.example.com/orders?page=2", 0, "invalid"),
        ("POST", "https://api.example.com:8443/orders?page=2", 0, "invalid"),
        ("POST", "https://api.example.com/refunds?page=2", 0, "invalid"),
        ("POST", "https://api.example.com/orders?page=3", 0, "invalid"),
        ("POST", "/orders?page=2", 0, "invalid"),
        ("POST", URL, 61, "expired"),
        ("POST", URL, -6, "expired"),
        ("POST", URL, float("nan"), "expired"),
    ],
)
def test_it_holds_for_one_request_and_one_minute(store, method, url, age, code):
    value = sign(store, "run_1", "acme", "POST", URL, NOW)
    assert refusal(store, value, method, url, NOW + age) == f"network.binding_{code}"


def test_altered_and_malformed_values_are_refused(store):
    value = sign(store, "run_1", "acme", "POST", URL, NOW)
    other = urlsafe_b64encode(f'["run_1","globex",{NOW}]'.encode()).decode()
    altered = [value[:at] + chr(ord(value[at]) ^ 1) + value[at + 1 :] for at in range(len(value))]
    malformed = [None, "", "..", "v1.é.é", value + ".", value * 200, f"v1.{other}.{value.split('.')[2]}"]
    codes = {refusal(store, each, "POST", URL, NOW) for each in altered + malformed}
    assert codes == {"network.binding_invalid"}


def test_only_the_same_master_key_verifies(store, tmp_path):
    value = sign(store, "run_1", "acme", "POST", URL, NOW)
    same, other = Store(tmp_path / "state"), Store(tmp_path / "other")
    assert verify(same, value, "POST", URL, NOW).run_id == "run_1"
    assert refusal(other, value, "POST", URL, NOW) == "network.binding_invalid"
    same.close()
    other.close()
