"""The pack's rules for files that hold secrets."""

import pytest

PASSWORD = "-".join(["plum", "Otter", "4821", "x9"])
SETTING, CODE = f"DB_PASSWORD={PASSWORD}", f'password = "{PASSWORD}"'


def shown(talk, tool, given, result):
    assert talk.before(tool, given) == "pass"
    return talk.after(tool, given, result).get("updatedToolOutput", result)


@pytest.mark.parametrize("name", [".dev.vars", "config/master.key", "kubeconfig", "certs/server.pem"])
def test_secret_files_are_stopped(talk, name):
    assert talk.before(f"grep SECRET {name}") == "deny files.denied"


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("cat prod.env", SETTING),
        ("cat terraform.tfvars", f'db_password = "{PASSWORD}"'),
        ("head config/database.yml src/db.py", f"password: {PASSWORD}"),
        ("grep -rn PASSWORD .", f"src/db.py:3:import os\nprod.env:1:{SETTING}"),
        ("grep -rh PASSWORD .", SETTING),
        ("git diff", f"--- a/app.toml\n+++ b/app.toml\n+{CODE}"),
        ("env", SETTING),
    ],
)
def test_passwords_in_configuration_are_masked(talk, line, output):
    assert PASSWORD not in shown(talk, "Bash", {"command": line}, output)


@pytest.mark.parametrize(
    ("tool", "given", "output"),
    [
        ("Read", {"file_path": "tests/test_login.py"}, f"app.yml: the settings\n{CODE}"),
        ("Bash", {"command": "sed -n 1,9p tests/test_login.py"}, CODE),
        ("Bash", {"command": "grep -rn password tests"}, f"tests/test_login.py:3:{CODE}"),
        ("Grep", {"pattern": "password"}, f"tests/test_login.py:3:{CODE}"),
        ("Bash", {"command": "git diff"}, f"--- a/login.py\n+++ b/login.py\n+{CODE}"),
    ],
)
def test_source_code_stays_as_it_is(talk, tool, given, output):
    assert shown(talk, tool, given, output) == output


def test_a_new_secret_file_asks_and_an_old_one_is_denied(talk, root):
    assert talk.before("cp .env.example .env") == "deny files.denied"
    (root / ".env").unlink()
    assert talk.before("cp .env.example .env") == "ask files.creates_denied"
    assert talk.before("cp key.pub ~/.ssh/authorized_keys").startswith("deny")


@pytest.mark.parametrize("path", ["tests/certs/ca.pem", "~/.claude/skills/review/SKILL.md"])
def test_certificates_and_skills_may_be_read(talk, path):
    assert talk.before("Read", {"file_path": path}) == "pass"


def test_an_allowed_file_is_the_only_exception(converse, root, tmp_path):
    spec = tmp_path / "spec/checkrein.yaml"
    spec.parent.mkdir()
    spec.write_text(f"files: {{allow: ['{root}/.env', '{root}/link.key', '{spec}']}}")
    (root / "link.key").symlink_to(root / "real.key")
    talk = converse(spec)
    assert talk.before("cat .env") == "pass"
    assert PASSWORD not in shown(talk, "Read", {"file_path": ".env"}, SETTING)
    assert [talk.before(f"cat {path}") for path in ("web/.env", "link.key", spec)] == [
        "deny files.denied",
        "deny files.denied",
        "deny files.protected",
    ]


def test_a_password_that_was_masked_in_configuration_stays_in_source(talk):
    assert PASSWORD not in shown(talk, "Read", {"file_path": "prod.env"}, SETTING)
    assert shown(talk, "Read", {"file_path": "tests/test_login.py"}, CODE) == CODE


@pytest.mark.parametrize("line", ['HEADERS = {"Cookie": "sessionid=§"}', 'URL = "https://a.example/f?sig=§"'])
def test_cookies_and_signed_links_stay_in_source_only(talk, line):
    line = line.replace("§", "a1b2c3d4" * 3)
    assert shown(talk, "Read", {"file_path": "requests.log"}, line) != line
    assert shown(talk, "Read", {"file_path": "tests/test_login.py"}, line) == line
