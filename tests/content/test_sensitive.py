import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st

from checkrein.content.sensitive import find_sensitive

BOTH = ("pii", "secret")
RANDOM = "q7Zr2LmX9vKd4TbW8nYc" * 5
GITHUB, AWS = "ghp_" + RANDOM[:36], "AKIA" + RANDOM[:16].upper()
JWT = f"eyJ{RANDOM[:20]}.eyJ{RANDOM[:30]}.{RANDOM[:43]}"
BEGIN, END = (f"-----{edge} RSA PRIVATE KEY-----" for edge in ("BEGIN", "END"))
KEY_LINES = [BEGIN, RANDOM[:64], RANDOM[:64], "Zm9v==", END]

# Kind, the text before the value, the value, the text after it.
CAUGHT = [
    ("email", "Write to ", "mira.holt@example.org", "."),
    ("email", "<", "zoë+news@bücher.example", ">"),
    ("email", "連絡先は", "mira@example.org", "です"),
    ("email", "\ud800 '", "o'neil@example.org", "'"),
    ("phone", "", "+44 20 7946 0958", " is the desk"),
    ("phone", "", "+49 (0)30 901820", ""),
    ("phone", "", "+14155550132", ","),
    ("phone", "Try ", "(415) 555-0132", "."),
    ("phone", "", "415-555-0132 x12", ""),
    ("phone", "", "06 39 98 12 34", ""),
    ("phone", "Call me on ", "5550 1234", " tonight"),
    ("phone", '{"mobileNumber": "', "4155550132", '"}'),
    ("ssn", "SSN: ", "482019376", ""),
    ("ssn", "It is ", "482-01-9376", "."),
    ("ssn", "my social security number is ", "482 01 9376", ""),
    ("card", "", "4111 1111 1111 1111", " 12/29"),
    ("card", "Paid with ", "378282246310005", "."),
    ("card", "", "5500-0000-0000-0004", ""),
    ("card", "cvv: ", "737", ""),
    ("iban", "", "DE89 3704 0044 0532 0130 00", " please"),
    ("iban", "", "BE68 5390 0754 7034", " from May"),
    ("iban", "to ", "gb82west12345698765432", "."),
    ("ip", "from ", "203.0.113.7", ":443"),
    ("ip", "[", "2001:db8::8a2e:370:7334", "]"),
    ("dob", "She was born on ", "3 March 1984", "."),
    ("dob", "DOB: ", "03/04/1984", ""),
    ("dob", "D.O.B. ", "1984-03-04", ""),
    ("dob", "", "March 3rd, 1984", " is my birthday"),
    ("dob", "Geboren am ", "3. März 1984", ""),
    ("dob", '{"date_of_birth": "', "1984-03-03", '"}'),
    ("address", "Send it to ", "42 Alder Grove Road, Apt 4, Salem, OR 97301", " today"),
    ("address", "", "7B Mill Lane, Leeds LS1 4AB", ""),
    ("address", "Wir sind in der ", "Lindenstraße 14, 10969 Berlin", "."),
    ("address", "", "Kossuth utca 12", ""),
    ("address", "au ", "12 rue de la Paix, 75002 Paris", ""),
    ("address", "", "Via Giuseppe Verdi 8", ""),
    ("address", "", "Calle de Alcalá, 21", ""),
    ("address", "", "P.O. Box 118", ""),
    ("person", "last_name: ", "Holt", "\n"),
    ("github_token", "token ", GITHUB, "."),
    ("aws_access_key", "é ", AWS, ""),
    ("anthropic_key", "API_KEY=", "sk-ant-api03-" + RANDOM, ""),
    ("jwt", "Authorization: x ", JWT, ""),
    ("private_key", "", "\n".join(KEY_LINES), "\nThanks"),
    ("private_key", "", "\r\n".join(KEY_LINES), ""),
    ("private_key", '{"pem": "', "\\n".join(KEY_LINES), '\\n"}'),
    ("private_key", "", "\n".join([BEGIN, "Proc-Type: 4,ENCRYPTED", "", *KEY_LINES[1:]]), ""),
    ("private_key", "", "\n".join(KEY_LINES[:4]), "\nIt was cut off."),
    ("private_key", "Here: ", BEGIN, "\n"),
    ("connection_string", "postgresql://app:", "t1g@er", "@db.example.org/shop"),
    ("connection_string", "redis://:", "t1ger", "@cache:6379"),
    ("url_password", "https://mira:", "t1ger", "@example.org/"),
    ("authorization", "Authorization: ", "Bearer " + RANDOM[:30], "\r\n"),
    ("authorization", "send Basic ", base64.b64encode(b"mira:t1ger").decode(), " with it"),
    ("password", "password: ", "hunter2", ""),
    ("password", "DB_PASSWORD=", "swordfish", "\r\n"),
    ("password", '{"password": "', "correct horse battery", '"}'),
    ("password", '{\\"apiKey\\": \\"', RANDOM[:24], '\\"}'),
    ("password", "Server=db;Pwd=", "t1ger!", ";Database=shop"),
    ("password", "/login?access_token=", RANDOM[:24], "&page=2"),
    ("password", "aws_secret_access_key = ", RANDOM[:20] + "/" + RANDOM[:19], "\n"),
    ("password", "session_token=", RANDOM * 60, " and more"),
    ("password", "<password>", "t1ger!", "</password>"),
    ("password", "My password is ", "hunter2", "."),
]

PASSED = [
    "Order 482019376 shipped",
    "ts=1767225600124",
    "4111 1111 1111 1112",
    "DE88370400440532013000",
    "id 123e4567-e89b-12d3-a456-426614174000, commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
    "Released 2024-03-03 10:15:00, version 1.2.3.4, on 127.0.0.1",
    "pi is 3.14159265358979 and 1 000 000 is more",
    "git@example.org:shop/app.git logo@2x.png left-pad@1.3.0",
    "std::vector, data[100::2], 12:30:45",
    "The shop opened on 3 March 1984.",
    "Chapter 12 The Long Goodbye",
    "password = get_password()",
    "def login(token: str, password: SecretStr, api_key: str | None = None):",
    "connect(password=password, token=self.token, api_key=key2)",
    'password = os.environ["DB_PASSWORD"]',
    'input("Password: ") or print("none")',
    "password: The password to log in with.",
    "password: ${DB_PASSWORD}\napi_key: <your key>\ntoken: '{{ token }}'",
    'api_key="your-api-key"',
    f"next_page_token: {RANDOM[:30]}\ntoken_count: 12345678\npassword_policy: strict99",
    "Authorization: Bearer $TOKEN",
    "Basic authentication, or a Bearer authentication-scheme",
    "postgresql://user:password@localhost/db https://example.org:8443/a",
    "PWD=/home/app/shop",
    f"A key starts with {BEGIN} and goes on.",
]


def found(text, categories=BOTH):
    return [(each.kind, text[each.start : each.end]) for each in find_sensitive(text, categories)]


@pytest.mark.parametrize(("kind", "before", "value", "after"), CAUGHT, ids=range(len(CAUGHT)))
def test_the_value_and_nothing_else_is_found(kind, before, value, after):
    assert found(before + value + after) == [(kind, value)]


@pytest.mark.parametrize("text", PASSED)
def test_ordinary_text_and_code_pass(text):
    assert found(text) == []


def test_two_keys_in_one_sentence():
    assert found(f"Use {GITHUB} and {AWS}.") == [("github_token", GITHUB), ("aws_access_key", AWS)]


def test_only_the_named_categories_are_found():
    text = f"mira@example.org {GITHUB}"
    assert found(text, ["pii"]) == [("email", "mira@example.org")]
    assert found(text, ["secret"]) == [("github_token", GITHUB)]


@given(
    st.lists(
        st.sampled_from([part for row in CAUGHT for part in row[1:]] + [" ", "\n"]) | st.text(max_size=3)
    )
)
def test_findings_are_sorted_and_apart(parts):
    text, at = "".join(parts), 0
    for finding in find_sensitive(text, BOTH):
        assert at <= finding.start < finding.end <= len(text)
        at = finding.end
