import httpx2
import openai
import pytest

from checkrein import UsageError
from checkrein.model.wire.provider import TEST_MODE, provider_of
from checkrein.testing import offline

BODY = {"model": "any", "messages": [{"role": "user", "content": "Hi"}]}


def provider(base_url, seen):
    def answer(request):
        seen.append(request.url.host)
        return httpx2.Response(200, json={"choices": []})

    mocked = httpx2.Client(transport=httpx2.MockTransport(answer))
    return provider_of(openai.OpenAI(api_key="none", base_url=base_url, http_client=mocked))


def test_a_live_provider_is_refused_only_while_offline():
    seen = []
    remote = provider("https://model.invalid/v1", seen)
    with offline(), pytest.raises(UsageError, match=r"(?i)test mode"):
        remote.send(BODY)
    assert seen == []
    remote.send(BODY)
    assert seen == ["model.invalid"]


def test_loopback_is_let_through():
    seen = []
    with offline():
        provider("http://127.0.0.1/v1", seen).send(BODY)
    assert seen == ["127.0.0.1"]


def test_it_nests_and_ends_on_an_error():
    with offline():
        with offline():
            pass
        assert TEST_MODE.is_set()
    with pytest.raises(KeyError), offline():
        raise KeyError
    assert not TEST_MODE.is_set()
