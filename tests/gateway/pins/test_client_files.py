import json
from contextlib import closing
from pathlib import Path

import pytest

from checkrein import Guard
from checkrein.spec.load import load_spec

VALUE = "plum-" + "orchard-lantern"
GIT = {"command": "uvx", "args": ["mcp-server-git"]}
MESSY = """\ufeff// Mine, with "quotes".
{
  "KEY": { /* a, } */
    "my files": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-filesystem", "/a//b,]",],},

    "mail": {"command": "mail", "env": {"MAIL_TOKEN": "VALUE", "PORT": 25}}, // last
    "web": {"url": "https://example.org/mcp", "headers": {"Authorization": "Bearer VALUE"}},
  },
}
""".replace("VALUE", VALUE).replace("\n", "\r\n")


def vault():
    with closing(Guard.load({})) as guard:
        return {name: guard.secrets.get(name) for name in guard.secrets.names()}


@pytest.fixture
def init(cli):
    def run(text, *more):
        Path("client.json").write_bytes(text.encode())
        outcome = cli("init", "--from", "client.json", *more)
        written = "".join(path.read_text() for path in Path().glob("*.yaml"))
        assert VALUE not in outcome.out + outcome.err + written
        assert Path("client.json").read_bytes() == text.encode()
        return outcome

    return run


@pytest.mark.parametrize("key", ["mcpServers", "servers"])
def test_a_file_as_people_save_it(init, key):
    outcome = init(MESSY.replace("KEY", key))
    servers = load_spec().settings.mcp.servers
    assert list(servers) == ["my-files", "mail", "web"]
    assert (servers["my-files"].pack, servers["my-files"].command[-1]) == ("filesystem", "/a//b,]")
    assert (servers["mail"].secrets, servers["mail"].env) == (
        {"MAIL_TOKEN": "mail.MAIL_TOKEN"},
        {"PORT": "25"},
    )
    assert vault() == {"mail.MAIL_TOKEN": VALUE, "web.Authorization": f"Bearer {VALUE}"}
    (entry,) = json.loads(outcome.out[outcome.out.index("{\n") :])[key].values()
    assert entry["args"][:3] == ["mcp", "--spec", str(Path("checkrein.yaml").absolute())]


@pytest.mark.parametrize(
    ("server", "why"),
    [
        ({"command": "x", "args": ["--api-key", VALUE]}, "credential"),
        ({"command": "x", "args": [f"--token={VALUE}"]}, "credential"),
        ({"command": "docker", "args": ["run", "-e", f"ANY={VALUE}"]}, "credential"),
        ({"command": "x", "args": [f"postgresql://ana:{VALUE}@db/shop"]}, "credential"),
        ({"command": "x", "args": [VALUE], "env": {"A": VALUE}}, "credential"),
        ({"url": f"https://example.org/mcp?apiKey={VALUE}"}, "credential"),
        ({"url": f"https://example.org/{'a1' * 16}/mcp"}, "credential"),
        ({"command": "x", "args": ["${workspaceFolder}"]}, "only the client"),
        ({"command": "x", "disabled": True}, "disabled"),
        ({"command": "x", "env": [VALUE]}, "wrong type"),
        ({"type": "sse", "url": "https://example.org/sse"}, "SSE"),
        ({"command": "/bin/checkrein", "args": ["mcp"]}, "gateway itself"),
        (VALUE, "not an object"),
        ({"command": "docker", "args": ["run", "-e", "A_TOKEN", "mcp/git"], "env": {"A_TOKEN": VALUE}}, None),
        ({"command": "npx", "args": ["@ana/key-value", "--key-file", "k.pem"]}, None),
    ],
)
def test_what_is_left_out(init, server, why):
    found = init(json.dumps({"mcpServers": {"git": GIT, "other": server}}), "--json").json
    assert found["servers"] == (["git"] if why else ["git", "other"])
    assert why is None or why in found["left_out"]["other"]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (f'// A.\n{{"mcpServers": {{\n"a": {{"env": {{"A": {VALUE}}}}}}}}}', "client.json:3"),
        ('{"mcpServers": []}', "must be an object"),
        ('{"mcpServers": {}}', "no server"),
        ('{"mcpServers": ' + "[" * 100_000, "nested too deeply"),
    ],
    ids=range(4),
)
def test_a_bad_file_writes_nothing(init, text, error):
    outcome = init(text)
    assert (outcome.status, Path("checkrein.yaml").exists()) == (2, False)
    assert error in outcome.err


def test_remote_servers_keep_their_own_headers(init):
    servers = {
        "a": {"url": "https://example.org/a", "headers": {"X-Api-Key": VALUE}},
        "b": {"url": "https://example.org/b"},
        "c": {"serverUrl": "http://localhost:3000/mcp"},
        "d": {"url": "http://[::1]:3000/mcp"},
    }
    assert list(init(json.dumps({"mcpServers": servers}), "--json").json["left_out"]) == ["b"]
    network = load_spec().settings.network
    (credential,) = network.credentials.values()
    assert (credential.hosts, credential.header, credential.secret) == (
        ["example.org"],
        "X-Api-Key",
        "a.X_Api_Key",
    )
    assert (network.exceptions["c"].ports, network.exceptions["c"].surfaces) == ([3000], ["mcp"])


SETTINGS = {
    "LOG_LEVEL": "debug",
    "AWS_REGION": "eu-west-1",
    "JIRA_URL": "https://jira.example.org/wiki",
    "JIRA_USERNAME": "ana@example.org",
    "SLACK_TEAM_ID": "T01234567",
    "MEMORY_FILE_PATH": "/home/ana/memory.jsonl",
    "GOOGLE_APPLICATION_CREDENTIALS": "/home/ana/account.json",
    "SSH_KEY_PATH": "~/.ssh/id_ed25519",
    "REDIS_HOST": "cache:6379",
    "USE_AUTH": "true",
    "WORKERS": "4",
    "PROXY": "",
}
CREDENTIALS = {
    "ANYTHING": VALUE,
    "PGPASSWORD": "postgres",
    "CARD_PIN": "1234",
    "SESSION_ID": "abc",
    "CLIENT_ID": "a1" * 16,
    "API_KEY": "/abc/DEF",
    "MODEL_NAME": f"small {VALUE}",
    "DATABASE_URL": "postgresql://ana:pear@db/shop",
    "CHAT_URL": "https://example.org/services/T01/B02/XyZ",
    "FEED_URL": "https://example.org/feed?k=pear",
    "PROXY_HOST": "ana:quince@proxy:8080",
    "ORACLE_DB": "ana/quince@db:1521/shop",
    "NEO4J_USER": "ana:quince",
    "DB_PASSWORD": ".quince.tree",
    "SECRET_PATH": "/private_quince",
    "WEBHOOK_PATH": "/services/T01/B02/XyZ",
    "WOLFRAM_APP_ID": "QUINCE-12345",
    "ACCESS_CODE": "4821",
}


def test_only_what_is_plainly_a_setting_is_written_in_the_spec(init):
    init(json.dumps({"mcpServers": {"s": {"command": "x", "env": SETTINGS | CREDENTIALS}}}))
    assert load_spec().settings.mcp.servers["s"].env == SETTINGS
    assert vault() == {f"s.{name}": value for name, value in CREDENTIALS.items()}


def test_a_plain_header_stays_with_its_server(init):
    headers = {"X-MCP-Toolsets": "repos,issues", "Content-Type": "application/json"}
    servers = {
        "a": {"url": "https://example.org/a", "headers": headers},
        "b": {"url": "https://example.org/b"},
    }
    init(json.dumps({"mcpServers": servers}))
    loaded = load_spec().settings.mcp.servers
    assert (loaded["a"].headers, loaded["b"].headers, vault()) == ({"X-MCP-Toolsets": "repos,issues"}, {}, {})


def test_the_vault_keeps_what_it_has_and_takes_no_reference(init):
    with closing(Guard.load({})) as guard:
        guard.secrets.set("s.A_TOKEN", "earlier")
    env = {"A_TOKEN": VALUE, "B_TOKEN": "${input:token}", "HOST": "${HOST}"}
    said = init(json.dumps({"mcpServers": {"s": {"command": "x", "env": env}}})).out
    assert vault() == {"s.A_TOKEN": "earlier", "s.A_TOKEN-2": VALUE}
    assert load_spec().settings.mcp.servers["s"].secrets["A_TOKEN"] == "s.A_TOKEN-2"
    assert all(f"checkrein secrets set s.{name}" in said for name in ("B_TOKEN", "HOST"))


def test_a_server_does_not_get_the_secret_of_another_files_server_of_its_name(init):
    for host, token in ("a", VALUE), ("b", "Bearer other"), ("b", "Bearer other"):
        server = {"url": f"https://{host}.example.org/mcp", "headers": {"Authorization": token}}
        init(json.dumps({"mcpServers": {"s": server}}), "--force")
        (credential,) = load_spec().settings.network.credentials.values()
        assert vault()[credential.secret] == token
    assert len(vault()) == 2


@pytest.mark.parametrize(
    "words", ["--pass quince", "Server=db;Uid=ana;Pwd=quince", "ana:quince@tcp(db)/shop"]
)
def test_a_password_in_a_command_is_not_written_in_the_spec(init, words):
    image = {"command": "docker", "args": ["run", f"mcp/time:1@sha256:{'ab' * 32}", "npm:tool@1.2"]}
    init(json.dumps({"mcpServers": {"time": image, "db": {"command": "x", "args": words.split()}}}))
    assert list(load_spec().settings.mcp.servers) == ["time"]


@pytest.mark.parametrize(
    ("words", "pack"),
    [
        ("npx -y @modelcontextprotocol/server-slack", "slack"),
        ("npx slack-mcp-server@latest", "slack"),
        ("npx @notionhq/notion-mcp-server", "notion"),
        ("docker run -i ghcr.io/sooperset/mcp-atlassian:latest", "atlassian"),
        ("npx @supabase/mcp-server-supabase@latest --read-only", "supabase"),
        ("uvx postgres-mcp", "postgres"),
        ("uvx my-postgres-mcp", None),
    ],
)
def test_a_well_known_server_gets_its_pack(init, words, pack):
    command, *args = words.split()
    init(json.dumps({"mcpServers": {"s": {"command": command, "args": args}}}))
    assert load_spec().settings.mcp.servers["s"].pack == pack


def test_no_file_is_overwritten(init):
    text = json.dumps({"mcpServers": {"git": GIT}})
    assert [init(text).status, init(text).status] == [0, 2]
    assert "itself" in init(text, "--force", "--spec", "client.json").err
