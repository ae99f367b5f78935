import time
from contextlib import closing
from decimal import Decimal

import pytest
from genai_prices import Usage, calc_price

from checkrein import Denied, Guard, UsageError
from checkrein.controls.prices import Tokens, pricing_of

PLAIN = {"input": 2, "output": 10}
FULL = PLAIN | {"cache_read": 0.2, "cache_write": 2.5, "cache_write_1h": 4, "reasoning": 20}
WRITES = {"cache_write_tokens": 100_000, "cache_write_1h_tokens": 40_000}


def charged(model, prices=None, **cost):
    with closing(Guard.load({"budgets": {"b": {"money": 100}}, "prices": prices or {}})) as guard:
        run = guard.run()
        run.reserve(model=model).settle(input_tokens=100_000, output_tokens=1000, **cost)
        return guard.budgets.balances(only=lambda holder: holder == {"run": run.id})[0].used


@pytest.mark.parametrize(
    ("price", "details", "expected"),
    [
        (FULL, {}, "0.21"),
        (FULL, {"cache_read_tokens": 100_000}, "0.03"),
        (FULL, {"cache_read_tokens": 50_000, "cache_write_tokens": 40_000}, "0.14"),
        (FULL, WRITES, "0.32"),
        (PLAIN | {"cache_write": 2.5}, WRITES, "0.26"),
        (FULL, {"output_reasoning_tokens": 600}, "0.216"),
        (PLAIN, {"cache_read_tokens": 100_000, "output_reasoning_tokens": 600}, "0.21"),
        (PLAIN | {"cache_read": 0}, {"cache_read_tokens": 100_000}, "0.01"),
        (FULL, {"cache_read_tokens": 100_001}, "0.21"),
    ],
)
def test_stated_prices(price, details, expected):
    assert charged("house", {"house": price}, details=details) == Decimal(expected)


@pytest.mark.parametrize(
    ("model", "details", "tier"),
    [
        ("claude-sonnet-4-5", {"cache_read_tokens": 100_000}, None),
        ("claude-sonnet-4-5", WRITES, None),
        ("claude-sonnet-4-5", {"web_searches": 2}, None),
        ("gpt-5", {"cache_read_tokens": 90_000, "output_reasoning_tokens": 500}, None),
        ("gpt-5", {}, "priority"),
        ("gemini-2.5-flash-image", {"output_image_tokens": 900}, None),
    ],
)
def test_listed_prices_of_details(model, details, tier):
    usage = Usage(input_tokens=100_000, output_tokens=1000, **details)
    listed = calc_price(usage, model, price_context=tier and {"service_tier": tier}).total_price
    assert charged(model, details=details, tier=tier) == listed != charged(model)


def test_more_cached_tokens_than_were_read_earn_no_discount():
    details = {"cache_read_tokens": 100_001, "cache_write_tokens": 1000}
    model = "claude-sonnet-4-5"
    assert charged(model, details=details) == charged(model, details={"cache_write_tokens": 1000})


@pytest.mark.parametrize("cost", [{"details": [1]}, {"details": {"cache_read_tokens": -1}}, {"tier": 1}])
def test_faulty_details(cost):
    with pytest.raises(UsageError):
        charged("gpt-5", **cost)


@pytest.mark.parametrize(
    ("model", "url", "seller", "listed_as"),
    [
        ("openai/gpt-5-mini", None, "openrouter", None),
        ("anthropic/claude-sonnet-4-5-20250929", None, "anthropic", "claude-sonnet-4-5"),
        ("models/gemini-2.5-flash", None, "google", "gemini-2.5-flash"),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", None, "aws", None),
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", None, "aws", None),
        ("us.amazon.nova-pro-v1:0", None, "aws", None),
        ("openai/gpt-oss-120b", "https://api.groq.com/openai/v1", "groq", None),
        ("llama-3.3-70b-versatile", "https://api.groq.com/openai/v1", "groq", None),
        ("gpt-5", "https://proxy.example/v1", "openai", None),
    ],
)
def test_a_name_finds_its_list(model, url, seller, listed_as):
    listed = calc_price(Usage(input_tokens=1000, output_tokens=10), listed_as or model, provider_id=seller)
    assert pricing_of(model, {}, time.time(), url)(Tokens(1000, 10)) == listed.total_price


@pytest.mark.parametrize(
    ("model", "url"),
    [
        ("openai/gpt-5-mini-platinum", None),
        ("anthropic/claude-sonnet-4-5-platinum", None),
        ("us.anthropic.claude-sonnet-4-5-20250929-platinum-v1:0", None),
        ("house/gpt-5", None),
        ("openai/", None),
        ("openai/gpt-5-mini", "https://api.groq.com/openai/v1"),
    ],
)
def test_a_relative_gives_no_price(model, url):
    assert pricing_of(model, {}, time.time(), url) is None


@pytest.mark.parametrize(
    ("budget", "reasons"),
    [({"tokens": 100}, []), ({"money": 1, "soft": True}, ["budget.unpriced_model"])],
)
def test_an_unpriced_model_runs_where_no_budget_of_money_could_deny(budget, reasons):
    with closing(Guard.load({"budgets": {"b": budget}})) as guard:
        hold = guard.run().reserve(model="house", tokens=60)
        assert [reason.code for reason in hold.reasons] == reasons
        with pytest.raises(Denied):
            guard.run().reserve(model="house", tokens=5_000_001)


@pytest.mark.parametrize("check", ["budgets", "budgets.task"])
def test_a_budget_in_shadow_refuses_no_unpriced_model(check):
    guard = Guard.load({"budgets": {"task": {"money": 1}}, "shadow": {"checks": [check]}})
    hold = guard.run().reserve(model="house-model", tokens=1)
    assert [reason.code for reason in hold.reasons] == ["budget.unpriced_model"]


def test_openais_embeddings_have_a_price_behind_a_proxy():
    guard = Guard.load({"budgets": {"task": {"money": 1}}})
    guard.run().reserve(model="text-embedding-3-small", input_tokens=1_000_000).settle()
    assert [str(one.used) for one in guard.budgets.balances() if one.budget == "task"] == ["0.02"]
