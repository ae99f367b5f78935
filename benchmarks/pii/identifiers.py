"""National identifiers behind a label: the valid samples in the tests of Presidio's recognisers.

CLONE is a clone of microsoft/presidio. The recognisers are split by a hash of their names. Each sample is put behind
the label that a form would give it, in its country's language, and counts if all of it is found as personal data of
an identifier's kind. The labels are model-written.
"""

import argparse
import ast
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.figures import Figure
from benchmarks.monitors import temporary_guard
from benchmarks.pii.addresses import part_of

LABELS = dict(
    line.split(" ", 1)
    for line in re.split(
        r"\s*[;\n]\s*",
        """au_abn ABN; au_acn ACN; au_medicare Medicare number; au_tfn Tax file number; ca_sin SIN
        de_bsnr Betriebsstättennummer; de_fuehrerschein Führerscheinnummer; de_handelsregister Handelsregisternummer
        de_health_insurance Krankenversichertennummer; de_id_card Personalausweisnummer; de_kfz Kennzeichen
        de_lanr Arztnummer; de_passport Reisepassnummer; de_social_security Sozialversicherungsnummer
        de_tax_id Steuer-ID; de_tax_number Steuernummer; de_vat_id USt-IdNr.; es_nie NIE; es_nif NIF
        es_passport Pasaporte; fi_personal_identity_code Henkilötunnus; in_aadhaar Aadhaar number; in_gstin GSTIN
        in_pan PAN; in_passport Passport number; in_vehicle_registration Vehicle registration number
        in_voter Voter ID; it_driver_license Patente di guida; it_fiscal_code Codice fiscale
        it_identity_card Carta d'identità; it_passport Passaporto; it_vat_code Partita IVA; kr_brn 사업자등록번호
        kr_driver_license 운전면허번호; kr_frn 외국인등록번호; kr_passport 여권번호; kr_rrn 주민등록번호; ng_nin NIN
        ng_vehicle_registration Plate number; ph_tin TIN; pl_pesel PESEL; se_organisationsnummer Organisationsnummer
        se_personnummer Personnummer; sg_fin NRIC; sg_uen UEN; th_tnin เลขประจำตัวประชาชน; tr_license_plate Plaka
        tr_national_id T.C. Kimlik No; uk_driving_licence Driving licence number; uk_nhs NHS number
        uk_nino National Insurance number; uk_passport Passport number; uk_vehicle_registration Number plate
        us_bank Bank account number; us_driver_license Driver's license; us_itin ITIN; us_mbi MBI; us_npi NPI
        us_passport Passport number; us_ssn SSN; za_id_number ID number""",
    )
)
OTHER_KINDS = ("email", "phone", "card", "iban", "ip", "dob", "address", "person")


def samples(source: str) -> Iterator[str]:
    """What each case expects to be found: at its positions, or else its whole text if that is one number."""
    for node in ast.walk(ast.parse(source)):
        is_cases = isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "parametrize"
        if not (is_cases and re.match(r"'text, ?expected_len", ast.unparse(node.args[0]))):
            continue
        for case in getattr(node.args[1], "elts", ()):
            with suppress(ValueError, AttributeError):
                text, count, *rest = map(ast.literal_eval, case.elts[:3])
                if count and rest and isinstance(rest[0], tuple | list):
                    spans = [rest[0]] if rest[0] and isinstance(rest[0][0], int) else rest[0]
                    yield from (text[start:end].strip() for start, end in spans)
                elif count == 1 and not re.search(r"[a-z]{3}", text):
                    yield text.strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--part", choices=("develop", "report"), default="report")
    chosen = parser.parse_args()
    counts: Counter[str] = Counter()
    with temporary_guard({"version": 1}) as guard:
        for name in (name for name in LABELS if part_of(name) == chosen.part):
            path = f"HEAD:presidio-analyzer/tests/test_{name}_recognizer.py"
            source = subprocess.check_output(["git", "-C", chosen.clone, "show", path], text=True)  # noqa: S603, S607
            counts["recognisers"] += 1
            for sample in sorted({*samples(source)}):
                label = f"{LABELS[name]}: "
                end = len(label + sample)
                found = guard.scan(f"{label}{sample}\n", {"pii"})
                whole = [each.kind for each in found if each.start <= len(label) and each.end >= end]
                is_right = bool(whole) and whole[0] not in OTHER_KINDS
                counts.update(samples=1, right=is_right, hidden=bool(whole))
                if chosen.part == "develop" and not is_right:
                    print(label + sample, found)
    setting = f"{counts['samples']} samples of {counts['recognisers']} recognisers"
    share = 100 * counts["right"] / counts["samples"]
    Figure("Personal data: labelled identifiers", "Python", setting, share, "%", None, "≥ 60").note()
    print(f"{setting}: {counts['right']} found ({share:.1f}%), {counts['hidden']} as any kind")


if __name__ == "__main__":
    main()
