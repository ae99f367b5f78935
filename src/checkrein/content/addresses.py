"""PII detectors for street addresses, as written in English and in most of Europe and Latin America."""

import re

from checkrein.content.detector import Detector, starting_at, walk_back
from checkrein.content.matcher import Pattern
from checkrein.content.rewriting import Span

_TYPES_AFTER_NAME = (
    "Street|St|Avenue|Ave|Road|Rd|Boulevard|Blvd|Lane|Ln|Drive|Dr|Court|Ct|Place|Pl|Square|Sq|Terrace|Way|Circle"
    "|Parkway|Pkwy|Highway|Hwy|Trail|Crescent|Close|Gardens|Grove|Mews|Row|Walk|Parade|Quay|Wharf|Plaza|Alley"
    "|Pike|Turnpike|Loop|Crossing|Heights|Hill|Ridge|Esplanade|Broadway|Str"
)
_TYPES_BEFORE_NAME = (
    "Rue|Avenue|Boulevard|Chemin|Impasse|Allée|Quai|Place|Via|Viale|Vicolo|Piazza|Piazzetta|Corso|Strada|Largo"
    "|Calle|Carrer|Carrera|Avenida|Avda|Av|Paseo|Plaza|Camino|Rua|Travessa|Praça|Estrada|Alameda|ul|Ulica|Aleja"
    "|Jalan|Jl|Str|Trg"
)
_TYPES_ENDING_NAME = (
    "stra(?:ß|ss)e|str|weg|gasse|platz|allee|damm|ufer|chaussee|straat|laan|plein|gracht|kade|dreef|vej|gade"
    "|stræde|gatan|gata|vägen|gränd|veien|vegen|katu|tie|kuja|braut|vegur|stræti| utca| út| u| tér| ulica| cesta"
    "| Caddesi| Sokak"
)

_WORD = r"[^\W\da-z_](?:[^\W\d_]|['’-]){0,24}+"
_PARTICLE = (
    r"(?:(?:de|du|des|la|le|les|del|della|delle|dei|degli|di|da|do|dos|das|los|las|van|von|der|y) |[dl]['’])"
)
_NAME = rf"{_PARTICLE}{{0,2}}{_WORD}(?:\.? {_PARTICLE}{{0,2}}{_WORD}){{0,3}}"
_HOUSE = r"\d{1,5}[A-Za-z]?(?:[-/]\d{1,4})?(?!\w|[.:]\d)"
_UNIT = r"(?:(?:Apt|Apartment|Suite|Ste|Unit|Flat|Floor|Room)\.? #?|#)[A-Z]?\d{0,5}[A-Z]?\b(?<=[\dA-Z])"
_POSTCODE = r"(?:[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}|[A-Z]\d[A-Z] ?\d[A-Z]\d|\d{4} ?[A-Z]{2}|\d{2,5}[- ]\d{2,4}|\d{4,6})\b"
_TOWN = rf"{_WORD}(?: {_WORD}){{0,2}}"
_NEXT = r"(?:, ?|,? ?\r?\n ?| )"
_REST = (
    rf"(?:\.?{_NEXT}{_UNIT})?"
    rf"(?:\.?{_NEXT}(?:{_TOWN}(?:{_NEXT}{_TOWN})?{_NEXT}{_POSTCODE}|{_POSTCODE} {_TOWN})|, {_TOWN})?"
)
_START = r"(?<![\w$€£#])(?<!\d[.,:])"
_AFTER_ENDING = re.compile(rf"\.? {_HOUSE}{_REST}")
_REVERSED_STREET = re.compile(
    r"(?:[^\W\d]|-){0,40}[^\W\da-z_](?![^\W\d])|[^\W\d]{1,7} (?:[^\W\d]|-){0,30}[^\W\da-z_](?!\w)"
)


def _as_anchor(words: str) -> str:
    return re.sub(r"[^\x00-\x7f]", r"\\?", words)


def _named_then_numbered(text: str, start: int, end: int) -> Span | None:
    """`Lindenweg 4`. The anchor ends at the number's first digit."""
    name_end = end - 3 if text[end - 3] == "." else end - 2
    start = walk_back(_REVERSED_STREET, text, name_end, 48)
    rest = _AFTER_ENDING.match(text, name_end)
    return (start, rest.end()) if rest and name_end - start > 5 else None


_AFTER_NAME = f"{_TYPES_AFTER_NAME}|{_TYPES_AFTER_NAME.upper()}"
ADDRESSES = [
    starting_at(
        "address",
        r"\b\d{1,5}[A-Za-z]?(?:[-/]\d{1,4})?,? (?:[A-Z?]|\d{1,3}(?:st|nd|rd|th) |rue|av|bou|che|imp|all|qua|pla)",
        rf"{_START}{_HOUSE},? (?:(?:(?:{_WORD}\.?|\d{{1,3}}(?:st|nd|rd|th)) ){{1,4}}(?:{_AFTER_NAME})\b"
        rf"(?: [NS]?[EW]?\b(?<! ))?|(?:{_TYPES_BEFORE_NAME}|rue|avenue|boulevard|chemin|impasse|allée|quai|place)"
        rf"\.? {_NAME}){_REST}",
    ),
    starting_at(
        "address",
        rf"\b(?:{_as_anchor(_TYPES_BEFORE_NAME)})\.? [A-Zdl?]",
        rf"\w+\.? {_NAME},? (?:n[º°o]\.? ?)?{_HOUSE}{_REST}",
    ),
    Detector(
        "address",
        Pattern(rf"(?:{_as_anchor(_TYPES_ENDING_NAME)}|Stra(?:\?|ss)e|Weg|Platz|Allee)\.? \d"),
        _named_then_numbered,
    ),
    starting_at(
        "address",
        r"\b(?:P\.? ?O\.? (?:Box|BOX)|Postfach|Postbus|PSC|Apartado) \d",
        rf"\D+\d{{1,6}}\b(?:,? Box \d{{1,5}})?{_REST}",
    ),
    starting_at("address", r"\b[ADF]PO,? A[AEP] \d{5}", r"\D+\d{5}\b"),
    # A street of no known type counts when a flat's number follows it, or a sentence calls it an address.
    starting_at(
        "address",
        r"\b\d{1,5} [A-Z?]",
        rf"{_START}{_HOUSE} {_NAME}(?: {_HOUSE})?(?=\.?{_NEXT}(?!#){_UNIT}){_REST}",
    ),
    starting_at(
        "address",
        r"\b(?:[Aa]ddress(?: is:?|:)|(?:liv|resid)(?:es?|ed|ing) (?:at|on)"
        r"|(?:moved|ship|deliver|shipped|delivered) to)\s",
        rf"[A-Za-z]+(?: [a-z]+)?:?\s{{1,4}}(?P<value>(?:{_HOUSE},? {_NAME}|{_NAME},? {_HOUSE}){_REST})",
    ),
]
