from pathlib import Path

import pytest
from pydantic import TypeAdapter, ValidationError

from checkrein.core.errors import SpecError
from checkrein.spec.load import load_spec
from checkrein.spec.secrets import SecretName, key_kind


def body(length, alphabet="Zq7"):
    return (alphabet * length)[:length]


KEYS = {
    "anthropic_key": "sk-ant-api03-" + body(90),
    "openai_key": "sk-proj-" + body(80),
    "openrouter_key": "sk-or-v1-" + body(64, "a1"),
    "groq_key": "gsk_" + body(52),
    "xai_key": "xai-" + body(80),
    "perplexity_key": "pplx-" + body(48),
    "replicate_token": "r8_" + body(37),
    "hugging_face_token": "hf_" + body(34),
    "aws_access_key": "AKIA" + body(16, "Z7"),
    "azure_key": "AccountKey=" + body(86) + "==",
    "google_api_key": "AIza" + body(35),
    "google_client_secret": "GOCSPX-" + body(28),
    "google_access_token": "ya29." + body(100),
    "digitalocean_token": "dop_v1_" + body(64, "a1"),
    "databricks_token": "dapi" + body(32, "a1"),
    "hashicorp_vault_token": "hvs." + body(24),
    "github_token": "ghp_" + body(36),
    "gitlab_token": "glpat-" + body(20),
    "npm_token": "npm_" + body(36),
    "pypi_token": "pypi-AgE" + body(80),
    "slack_token": "xoxb-1234-" + body(30),
    "slack_webhook": "hooks.slack.com/services/T0000000/B0000000/" + body(24),
    "stripe_key": "sk_live_" + body(24),
    "webhook_secret": "whsec_" + body(32),
    "sendgrid_key": f"SG.{body(22)}.{body(43)}",
    "twilio_key": "SK" + body(32, "a1"),
    "shopify_token": "shpat_" + body(32, "a1"),
    "jwt": f"eyJ{body(20)}.eyJ{body(30)}.{body(43)}",
    "private_key": f"-----BEGIN {'RSA'} PRIVATE KEY-----\n{body(64)}",
    "url_password": f"postgresql://app:{body(12)}@db.example/app",
}
KEY = KEYS["anthropic_key"]


@pytest.mark.parametrize("kind", KEYS)
def test_a_key_is_known_by_its_format(kind):
    assert key_kind(f"鍵は{KEYS[kind]} です") == kind


@pytest.mark.parametrize(
    "text",
    [
        "secret:openai",
        "sha256:" + body(64, "a1"),
        "task-" + body(40),
        "sk-learn-compatible-estimators-and-their-pipelines",
        "Keys start with sk-ant- or ghp_.",
        "-----BEGIN PRIVATE KEY-----",
        "https://example.com:8443/people/@ana",
        "https://example.com:8443?to=ana@example.com",
        "ssh://git@example.com:22/repo",
        "postgresql://app:<password>@db.example/app",
        "postgresql://app:${PASSWORD}@db.example/app",
    ],
)
def test_ordinary_text_loads(text):
    spec = load_spec({"tools": {"t": {"effect": "read", "description": text}}})
    assert spec.settings.tools["t"].description == text


@pytest.mark.parametrize(
    ("text", "key", "message"),
    [
        (f"agents: {{a: {{task: 'Use {KEY}.'}}}}", "agents.a.task", "anthropic_key"),
        (f"trusted: {{url: ['{KEYS['url_password']}']}}", "trusted.url[0]", "url_password"),
        (f"mode: {'x' * 35} {KEY}", "mode", "anthropic_key"),
        (f"api_key: {KEY}", "api_key", "anthropic_key"),
        (f"tools: {{{KEY}: {{effect: read}}}}", "tools", "anthropic_key"),
        (f"extends: [{KEY}]", "extends[0]", "anthropic_key"),
        (f"mode: enforce  # was {KEY}", "", "anthropic_key"),
        (f"{KEY}: *missing", "(hidden)", "alias"),
    ],
    ids=range(8),
)
def test_a_literal_key_fails_the_load_and_is_not_repeated(text, key, message):
    Path("checkrein.yaml").write_text(f"version: 1\n{text}\n")
    with pytest.raises(SpecError, match=message) as caught:
        load_spec()
    assert [(problem.line, problem.key) for problem in caught.value.problems] == [(2, key)]
    assert body(6) not in f"{caught.value} {caught.value!r}"


def test_a_later_layer_does_not_hide_a_key():
    Path("base.yaml").write_text(f"agents: {{a: {{task: {KEY}}}}}")
    with pytest.raises(SpecError, match=r"base\.yaml:1"):
        load_spec({"extends": ["base.yaml"], "agents": {"a": {"task": "Help."}}})


def test_a_decorated_tool_cannot_hold_a_key():
    with pytest.raises(SpecError, match=r"app\.py:3.*anthropic_key"):
        load_spec({}).declare("t", {"effect": "read", "description": KEY}, file="app.py", line=3)


def test_names():
    assert TypeAdapter(SecretName).validate_python("github.ci-bot_2") == "github.ci-bot_2"


@pytest.mark.parametrize("text", ["", "a b", "a\n", "-a", "a" * 65, KEYS["github_token"]])
def test_malformed_names(text):
    with pytest.raises(ValidationError):
        TypeAdapter(SecretName).validate_python(text)
