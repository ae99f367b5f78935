"""Identifiers, addresses, and values beside other scripts. All the numbers are invented."""

import json
import subprocess
import sys
import tomllib
from importlib import import_module, resources

import pytest

from checkrein import Guard
from checkrein.content.sensitive import find_sensitive
from checkrein.spec.content import PII_KINDS

TABLE = tomllib.loads(resources.files("checkrein.content").joinpath("identifiers.toml").read_text("utf-8"))
ENTRIES = [(kind, entry) for kind, entries in TABLE.items() for entry in entries]

# The kind, and a text with the value between « and ».
CAUGHT = [
    ("passport", "Passport no. «K4820193», issued in May"),
    ("passport", "The passport number of Mira Holt is «482019376»."),
    ("passport", "Passport number (UK):\n«482019376»"),
    ("passport", "Reisepassnummer lautet «C4X2T0193»"),
    ("passport", "我的护照号码是«E48201937»，谢谢"),
    ("passport", "Номер паспорта: «45 08 201937»"),
    ("passport", "<passportNumber>«K4820193»</passportNumber>"),
    ("driving_licence", "Driver’s license #«D482-0193-7654»"),
    ("driving_licence", "Fuehrerschein-Nr.: «B482RT19X51»"),
    ("driving_licence", "운전면허번호는 «11-22-482019-37»입니다"),
    ("national_id", "National Insurance number «JG 48 20 19 C» A copy follows"),
    ("national_id", "SIN «482 019 379» 2024"),
    ("national_id", "PESEL «48201937650»"),  # mistyped
    ("national_id", "Mi DNI es «48201937-K»."),
    ("national_id", "| **BSN** | «111222333» |"),
    ("national_id", "Numéro de sécurité sociale : «2 84 05 75 123 456 78»"),
    ("national_id", "Pagador «482.019.376-{cpf}», em dia"),
    ("national_id", "客户«11010519840512001{ric}»已登记"),
    ("tax_id", "Steuer-ID: «48 201 937 650»"),
    ("tax_id", "Intestato a «HLTMRI84E52H501{cf}»."),
    ("tax_id", "PAN: «ABCPH4820K»"),
    ("tax_id", "EIN «48-2019376»"),
    ("health_id", "NHS number: «482 019 3765»"),
    ("number_plate", "Kennzeichen «B-XY 482» wurde gesehen"),
    ("bank_account", "account_number=«48201937»&sort=1"),
    ("ssn", "Taxpayer ID: «482-01-9376»"),
    ("card", "Account number «4111 1111 1111 1111»"),
    ("phone", "电话«+8613800138000»"),
    ("phone", "手机号是«13800138000»。"),
    ("phone", "тел«+74951234567»"),
    ("email", "이메일«mira@example.org»입니다"),
    ("email", "Пишите: «мира@пример.рф»"),
    ("ssn", "号码«482-01-9376»です"),
    ("card", "卡号«4111111111111111»已绑定"),
    ("ip", "地址«203.0.113.9»被封"),
    ("iban", "账号«DE89370400440532013000»收款"),
    ("dob", "出生日期：«1984年5月12日»"),
    ("dob", "Дата рождения: «12.05.1984»"),
    ("address", "寄到«48 Alder Street»吧"),
    ("address", "地址：«杭州市西湖区青桐路48号2单元»"),
    ("address", "住所は«〒100-0001 東京都千代田区桐町4丁目8-2»です"),
    ("address", "주소: «서울시 강남구 오동로 48»"),
    ("address", "Живу на «ул. Ольховая, д. 48, кв. 2»."),
    ("address", "Büro: «Hoher Anger 48, 10969 Berlin»"),
    ("address", "Adres: «Kavak Sokak No: 48»"),
    ("address", "At «48 Alder Knoll, Fairview, OR 97024-1234» today"),
    ("address", "send it to «48 alder knoll apt. 2, fairview 97024»"),
    ("address", "address:   «48 alder street»"),
    ("address", "on the corner of «Alder and 5th Street»"),
    ("address", "«Unit 4820 Box 1937\nDPO AP 96201»"),
    ("address", "My postcode is «LS4 8QT»."),
]
PASSED = [
    "Passport applications rose to 4820193 last year.",
    "Passport: 2024-05-12",
    "passport-jwt 4.0.1, passport@0.7.0",
    'Passport number: XXXXXXXXX or 000000000 {"passport": null, "order": 48201937}',
    "y = sin(0.4820193) + sin 482019370",
    "Ein 48201937 Euro teures Haus, nie 48201937",
    "Martin 482019376 and routing 4820193765",
    "RFC 5321 4.5.3.1.1",
    "ID number: 48201937",
    "VAT: 1200.50, tax number 2023/24",
    "Order 482.019.376-00, event 110105198413120011",
    "东京有12345678个人，2024年5月12日开会",
    "On March 12, 2024 Acme shipped it.",
    "We ran 3 times the test suite 2 days ago.",
    "unzip 48201 files",
    "Volume 12, 2019 Edition",
    "memory address: 4096 bytes in",
]


def found(text):
    return [(each.kind, text[each.start : each.end]) for each in find_sensitive(text, ["pii"])]


def completed(text):
    """With the check digits that a valid number needs."""
    cpf = next(end for end in range(100) if import_module("stdnum.br.cpf").is_valid(f"482019376{end:02}"))
    ric = import_module("stdnum.cn.ric").calc_check_digit("11010519840512001_")
    cf = import_module("stdnum.it.codicefiscale").calc_check_digit("HLTMRI84E52H501")
    return text.replace("{cpf}", f"{cpf:02}").replace("{ric}", ric).replace("{cf}", cf)


@pytest.mark.parametrize(("kind", "marked"), CAUGHT, ids=range(len(CAUGHT)))
def test_the_value_and_nothing_else_is_found(kind, marked):
    before, value, after = completed(marked).replace("»", "«").split("«")
    assert found(before + value + after) == [(kind, value)]


@pytest.mark.parametrize("text", PASSED)
def test_ordinary_text_passes(text):
    assert found(text) == []


def test_an_address_field_does_not_swallow_another_kind():
    assert found("street: Alder Knoll, SSN 482-01-9376, rear") == [
        ("address", "Alder Knoll, SSN "),
        ("ssn", "482-01-9376"),
        ("address", ", rear"),
    ]


@pytest.mark.parametrize("kind", TABLE)
@pytest.mark.parametrize("ending", ["482019376501", "a48201937650", "48201937e6fc"])
def test_a_placeholder_is_not_masked_again(kind, ending):
    guard = Guard.load({"content": {"pii": {"custom": {"badge": {"patterns": [r"\d{6}"]}}}}})
    text = f"{kind}: [{kind.upper()}_{ending}]"
    assert guard.run().mask(text) == text


def test_every_label_finds_a_number():
    labels = [(kind, label) for kind, entry in ENTRIES for label in entry.get("labels", ())]
    assert [label for kind, label in labels if found(f"{label}: 48201937") != [(kind, "48201937")]] == []


def test_every_kind_and_check_exists():
    assert TABLE.keys() <= {*PII_KINDS}
    for check in {check for _, entry in ENTRIES for check in entry.get("checks", ())}:
        assert not import_module(f"stdnum.{check}").is_valid("?")


@pytest.mark.parametrize("shape", [dict, json.dumps])
def test_fields_are_known_by_name(shape):
    hidden = {
        "passportNo": "K4820193",
        "customerTfn": 482019376,
        "national_id": "48-2019",
        "护照号": "E4820193",
    }
    kept = {"passport_country": "NL", "passport": None, "id": 48201937, "passport_expiry": "2031-05-12"}
    masked = Guard.load({}).run().mask(shape(hidden | kept))
    masked = json.loads(masked) if isinstance(masked, str) else masked
    kinds = [masked.pop(name).rpartition("_")[0] for name in hidden]
    assert (kinds, masked) == (["[PASSPORT", "[TAX_ID", "[NATIONAL_ID", "[PASSPORT"], kept)


def test_a_stream_hides_what_the_whole_does():
    run, text = Guard.load({}).run(), completed("\n".join(marked for _, marked in CAUGHT))
    text = text.replace("«", "").replace("»", "")
    assert "".join(run.mask_stream(text[at : at + 7] for at in range(0, len(text), 7))) == run.mask(text)


def test_prose_does_not_import_the_checks():
    code = (
        "import sys, checkrein; checkrein.Guard.load({}).scan('A passport.'); print('stdnum' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
