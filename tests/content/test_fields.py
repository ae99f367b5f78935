import pytest

from checkrein.content.fields import holds_real_value, kind_of_field


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *(
            (name, ("secret", "password"))
            for name in ("password", "apiKey", "X-API-Key", "ACME_TOKEN", "db.passwd")
        ),
        ("Authorization", ("secret", "authorization")),
        ("date_of_birth", ("pii", "dob")),
        ("phoneNumber", ("pii", "phone")),
        ("Billing address", ("pii", "address")),
        *((name, None) for name in ("password_policy", "token_count", "next_page_token", "NEXT_PAGE_TOKEN")),
        *(
            (name, None)
            for name in ("key", "public_key", "has_password", "name", "address", "hotel", "PWD", "")
        ),
    ],
)
def test_fields_are_known_by_name(name, kind):
    assert kind_of_field(name) == kind


@pytest.mark.parametrize(
    ("name", "value", "real"),
    [
        ("password", "swordfish", True),
        ("password", "********", False),
        ("password", "", False),
        ("token", "q7Zr2LmX9vKd4TbW", True),
        ("token", "ETH", False),
        ("phone", "555 0132", True),
        ("phone", "ask reception", False),
        ("title", "swordfish", False),
    ],
)
def test_a_value_must_fit_its_field(name, value, real):
    assert holds_real_value(name, value) is real
