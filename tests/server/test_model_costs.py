"""The host that gets a request picks its price list. Here the scripted provider is listed as a seller."""

import re
from contextlib import closing
from decimal import Decimal

import httpx2
import pytest
from genai_prices.data_snapshot import DataSnapshot, set_custom_snapshot
from genai_prices.types import ClauseEquals, ModelInfo, ModelPrice, Provider

from checkrein import Guard
from tests import providers
from tests.providers.step import Step

MODEL = "maker/open-model"
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def seller():
    with providers.serve("chat") as server:
        prices = ModelPrice(input_mtok=Decimal(2), output_mtok=Decimal(10))
        models = [ModelInfo(MODEL, ClauseEquals(MODEL), prices=prices)]
        listed = Provider("local", "Local", re.escape(server.url), models=models)
        set_custom_snapshot(DataSnapshot([listed], from_auto_update=False))
        server.script(Step("Hi.", usage=(1000, 100)))
        yield server
        set_custom_snapshot(None)


def spec_of(seller):
    return {
        "budgets": {"cost": {"money": 1, "per": "all"}},
        "providers": {"local": {"api": "openai", "url": f"{seller.url}/v1", "models": [MODEL]}},
        "network": {
            "exceptions": {"local": {"hosts": ["127.0.0.1"], "ports": [httpx2.URL(seller.url).port]}}
        },
    }


def spent(guard):
    return [balance.used for balance in guard.budgets.balances() if balance.budget == "cost"]


def test_the_gateway_pays_the_price_of_its_provider(serve, seller):
    server = serve(spec_of(seller))
    server.client("agent").post(
        "/v1/chat/completions", json={"model": MODEL, "messages": HELLO}
    ).raise_for_status()
    assert spent(server.service.guard) == [Decimal("0.003")]


def test_chat_pays_the_price_of_its_clients_host(seller):
    with closing(Guard.load(spec_of(seller))) as guard:
        guard.run().chat(seller.client(), model=MODEL, messages=HELLO)
        assert spent(guard) == [Decimal("0.003")]
