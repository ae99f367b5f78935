import base64
import json
import random
import re
import string

import pytest

from checkrein import Guard
from checkrein.content.sensitive import find_sensitive
from checkrein.spec.secret_formats import KEY_FORMATS
from checkrein.spec.secrets import key_kind

RANDOM = "q7Zr2LmX9vKd4TbW8nYc" * 3
VALUE, KEY, CARD, SSN = RANDOM[:32], "ghp_" + RANDOM[:36], "4111 1111 1111 1111", "482-01-9376"
LOGIN = base64.b64encode(b"mira:t1ger").decode()
RED, RESET = "\x1b[1;31m", "\x1b[0m"

# A text, with § where the value stands.
CAUGHT = [
    *((text, KEY) for text in ("backup_§", "§_old", "copy§.txt", "2024§", "鍵§です")),
    ("id_§_old", "AKIA" + RANDOM[:16].upper()),
    *(
        (text, VALUE)
        for text in (
            'datadogToken = "§"',
            "MAILER_KEY=§",
            "API_KEY_OLD=§",
            "PROMPT_STORE_API_KEY=§",
            "NO_REPLY_PASSWORD=§",
            'load(use_auth_token="§")',
            "clientsecret: §",
            'var shopToken string = "§"',
            "shopToken := `§`",
            "SHOP_TOKEN ?= §",
            'const shopToken: String = "§";',
            'setProperty("SHOP_TOKEN", "§")',
            "<shopToken>\n    §\n</shopToken>",
            "shop_token: |\n  §\n",
            "ENV SHOP_TOKEN §",
            "deploy --api-key § --yes",
            "Cookie: theme=dark; sessionid=§; lang=en",
            "Set-Cookie: sid=§; HttpOnly",
            "https://files.example/a.pdf?sv=2024&sig=§&sp=r",
            "https://files.example/a.pdf?X-Amz-Signature=§",
        )
    ),
    ("shop_token: §", f"ab.{VALUE}"),
    ('{"auths": {"registry.example": {"auth": "§"}}}', LOGIN),
    *(
        (text, "t1ger!")
        for text in (
            '{"name": "DB_PASSWORD", "value": "§"}',
            "- name: DB_PASSWORD\n  value: §\n",
            '<add key="Password" value="§" />',
            "<key>Password</key>\n<string>§</string>",
            "curl -u mira:§ https://example.org",
            "curl -s \\\n  --user 'mira:§' https://example.org",
            "curl -sSu mira:§ https://example.org",
            "Driver={SQL Server};UID=mira;PWD=§;Encrypt=yes",
            "mysql -u root -p§ shop",
            "docker login -u mira -p § registry.example",
            "sshpass -p '§' ssh host",
            "redis-cli -a § ping",
            "CREATE USER mira IDENTIFIED BY '§';",
            "machine example.org login mira password §\n",
            "dbpassword2=§",
        )
    ),
    *(("DB_PASSWORD=§\n", word) for word in ('k(9"Lq&x=;T2\\n]z', "${x7]Qp'2;Lz&0#e", "Summer(2024)&more")),
    ('docker run -e "DB_PASSWORD=§" shop', "k(9Lq&x=;T2]z"),
    ('echo "export DB_PASSWORD=§" > env', "hunter22"),
    ("PGPASSWORD=§; psql", "hunter22"),
    ("password: §\n", '[x"7Qp`2;Lz&0#e,'),
]

PASSED = [
    "token: 0x" + "5aE91bC7" * 5,
    'password: "This field is required."',
    '{"password": "must be at least 8 characters"}',
    f"cache_key={VALUE} IDEMPOTENCY_KEY={VALUE} nextToken={VALUE} STRIPE_PUBLIC_KEY={VALUE} session_id={VALUE}",
    '{"name": "DB_HOST", "value": "db7.example.org"}',
    '{"name": "DB_PASSWORD", "value": "${DB_PASSWORD}"}',
    'fields = ["password", "password_confirmation"]',
    "docker run -u 1000:1000 -p 8080:80 shop; mkdir -pv build; mysql -p shop",
    'curl -u "$USER:$TOKEN" https://example.org',
    'PASSWORD=os.environ["DB_PASSWORD"],',
    "DB_PASSWORD=${DB_PASSWORD:-changeme}\nDB_PASSWORD=$(cat /run/secrets/db)\nDB_PASSWORD=<your-password>",
    "DB_PASSWORD=[PASSWORD_3f9c21b07a4e]",
    "private_key: ed25519.Ed25519PrivateKey",
    "io.example.webtoken:webtoken-core-0.11.2",
    "password = b64d(x[0:16])\npassword: Joi.string().regex(/^[a-z]{3,30}$/),",
    '{"show_password": "Anzeigen", "has_password": true, "forgot_password": "/account/reset"}',
    "HOME=/root;PWD=/srv; PWD=$(pwd)",
    "connect(); sid=base64url2bytes(raw)",
    "--- PASS: TestX509v3Sha256",
    "B2B_METADATA_KEY = 'b2b_metadata'",
    "disk-proj-quarterly-planning-documents",
    f"{RED}password{RESET} is required",
]


def found(text):
    return [text[each.start : each.end] for each in find_sensitive(text, ("secret", "pii"))]


@pytest.mark.parametrize(("text", "value"), CAUGHT, ids=[text for text, _ in CAUGHT])
def test_the_value_and_nothing_else_is_found(text, value):
    assert found(text.replace("§", value)) == [value]


@pytest.mark.parametrize("text", PASSED, ids=range(len(PASSED)))
def test_ordinary_values_pass(text):
    assert not find_sensitive(text, ["secret"])


def test_each_format_is_found_in_text_and_in_a_spec():
    chance = random.Random(0)

    def drawn(stretches):
        alphabets = [(re.findall(each.characters, string.printable), each.least) for each in stretches]
        return "".join("".join(chance.choices(alphabet, k=count)) for alphabet, count in alphabets)

    for form in KEY_FORMATS:
        key = form.marker.join(map(drawn, form.stretches()))
        assert find_sensitive(f"Use {key} now", ["secret"]) == [("secret", form.kind, 4, 4 + len(key))]
        assert key_kind(key) == form.kind


def test_a_generated_password_is_found_whole():
    chance = random.Random(0)
    for _ in range(2000):
        word = "".join(chance.choices(string.printable.strip(), k=16))
        is_quoted = word[0] == word[-1] and word[0] in "\"'"
        assert found(f"DB_PASSWORD={word}\n") == [word[1:-1] if is_quoted else word]


@pytest.mark.parametrize("value", [KEY, CARD, SSN])
@pytest.mark.parametrize("code", [RED, "\x1b[K", "\x1b(B", "\\u001b[31m", "\\033[38;5;196m"])
def test_a_colour_code_hides_nothing(code, value):
    assert found(f"found{code}{value}{RESET} here") == [value]
    split = value[:6] + code + value[6:]
    assert found(f"found {split}") == [split]


def test_a_colour_code_does_not_part_a_name_from_its_value():
    assert found(f'{RED}"password"{RESET}: {RED}"t1ger!"{RESET}') == ["t1ger!"]


def test_streams_mask_what_the_whole_text_would():
    run, prose = Guard.load({}).run("Read the log."), "The parcel left the depot. " * 8
    rainbow = "".join(f"\x1b[38;2;255;128;{at}m{digit}" for at, digit in enumerate(CARD))
    for part in (rainbow, f"{RED}{KEY}", *(text.replace("§", value) for text, value in CAUGHT)):
        text = f"{prose}{part} {prose}"
        assert "".join(run.mask_stream(iter(text))) == run.mask(text) != text
        assert "".join(run.reply_stream(iter(text))) == run.reply(text)


def test_records_are_masked_by_the_same_rules():
    run = Guard.load({}).run("Read the settings.")
    hidden = [{"env": [{"name": "DB_PASSWORD", "value": "t1ger!"}]}, {"auth": LOGIN}, {"shopToken": VALUE}]
    assert all(run.mask(record) != record for record in hidden)
    kept = {"token": "0x" + "5aE91bC7" * 5, "password": ["Must contain a digit."], "auth": "oauth2"}
    assert run.mask(kept) == kept


@pytest.mark.parametrize("dump", [lambda rows: rows, json.dumps])
def test_a_pairs_value_is_known_by_its_name_wherever_it_stands(dump):
    values = [f"plum-{n}-Otter-x9" for n in (4821, 7733, 9104)]
    rows = [
        {"name": "DB_PASSWORD", "value": values[0]},
        {"name": "DB_PASSWORD", "type": "plain", "value": values[1]},
        {"Value": values[2], "Key": "api_token"},
        {"name": "DB_HOST", "value": "db-7.internal"},
    ]
    masked = str(Guard.load({}).mask(dump(rows)))
    assert [value for value in values if value in masked] == []
    assert "db-7.internal" in masked


@pytest.mark.parametrize("header", ["Set-Cookie", "cookie"])
def test_a_long_cookie_header_is_masked_in_a_record(header):
    rest = "; Path=/; Expires=Wed, 21 Oct 2031 07:28:00 GMT; HttpOnly; Secure"
    masked = Guard.load({}).mask({header: f"session={VALUE}{rest}"})[header]
    assert VALUE not in masked
    assert masked.endswith(rest)


@pytest.mark.parametrize("value", [KEY, CARD, SSN])
@pytest.mark.parametrize("earlier", ["", "found", "found \x07"])
def test_normalising_does_not_turn_a_colour_code_into_a_disguise(value, earlier):
    content = {"normalise": True, "pii": {"action": "mask"}}
    run = Guard.load({"tools": {"read": {"effect": "read"}}, "content": content}).run("Read the log.")
    assert value not in run.call("read", {}, lambda: f"{earlier}{RED}{value}{RESET}")


@pytest.mark.parametrize("code", [RED, f"{RED}\x1b[K", "\\u001b[31m"])
def test_a_colour_code_does_not_hide_a_known_secret(code):
    run = Guard.load({"tools": {"read": {"effect": "read"}}}).run("Read the log.")
    mask = run.call("read", {}, lambda: {"password": "t1ger!x9"})["password"]
    assert run.call("read", {}, lambda: f"got {code}t1ger!x9{RESET}") == f"got {code}{mask}{RESET}"
