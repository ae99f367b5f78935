"""PII detectors for street addresses, as written in English, in most of Europe and Latin America, and in East Asia."""

import re
from collections.abc import Callable

from checkrein.content.detector import Detector, starting_at, walk_back
from checkrein.content.matcher import Pattern
from checkrein.content.rewriting import Span
from checkrein.parse.text import LETTER

_TYPES_AFTER_NAME = (
    "Street|St|Avenue|Ave|Road|Rd|Boulevard|Blvd|Lane|Ln|Drive|Dr|Court|Ct|Place|Pl|Square|Sq|Terrace|Way|Circle"
    "|Parkway|Pkwy|Highway|Hwy|Trail|Crescent|Close|Gardens|Grove|Mews|Row|Walk|Parade|Quay|Wharf|Plaza|Alley"
    "|Pike|Turnpike|Loop|Crossing|Heights|Hill|Ridge|Esplanade|Broadway|Str"
    "|Terr|Cir|Cres|Expressway|Freeway|Causeway|Bypass|Promenade|Embankment|Marg|Nagar|Salai"
)
_TYPES_BEFORE_NAME = (
    "Rue|Avenue|Boulevard|Chemin|Impasse|Allée|Quai|Place|Via|Viale|Vicolo|Piazza|Piazzetta|Corso|Strada|Largo"
    "|Calle|Carrer|Carrera|Avenida|Avda|Av|Paseo|Plaza|Camino|Rua|Travessa|Praça|Estrada|Alameda|ul|Ulica|Aleja"
    "|Jalan|Jl|Str|Trg|Rúa|Ronda|Passeig|Plaça|Calzada|Rodovia|Piazzale|Contrada|Bulevardul|Calea|Náměstí"
    "|Lorong|Đường"
)
_TYPES_ENDING_NAME = (
    "stra(?:ß|ss)e|str|weg|gasse|platz|allee|damm|ufer|chaussee|straat|laan|plein|gracht|kade|dreef|vej|gade"
    "|stræde|gatan|gata|vägen|gränd|veien|vegen|katu|tie|kuja|braut|vegur|stræti| utca| út| u| tér| ulica| cesta"
    "| Caddesi| Sokak| Sokağı| Cad| Sok| Bulvarı| útja| körút| iela| gatvė| tänav| maantee|steig|markt|singel"
    "|steeg|dijk|vei|väg|bakken|torget|polku| Straße| Strasse| Gasse"
)

_WORD = r"[^\W\da-z_](?:[^\W\d_]|['’-]){0,24}+"
_PARTICLE = (
    r"(?:(?:de|du|des|la|le|les|del|della|delle|dei|degli|di|da|do|dos|das|los|las|van|von|der|y) |[dl]['’])"
)
_NAME = rf"{_PARTICLE}{{0,2}}{_WORD}(?:\.? {_PARTICLE}{{0,2}}{_WORD}){{0,3}}"
_HOUSE = r"\d{1,5}[A-Za-z]?(?:[-/]\d{1,4})?(?![A-Za-z\d_]|[.:]\d)"
_UNIT = r"(?:(?:Apt|Apartment|Suite|Ste|Unit|Flat|Floor|Room)\.? #?|#)[A-Z]?\d{0,5}[A-Z]?\b(?<=[\dA-Z])"
_POSTCODE = r"(?:[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}|[A-Z]\d[A-Z] ?\d[A-Z]\d|\d{4} ?[A-Z]{2}|\d{2,5}[- ]\d{2,4}|\d{4,6})\b"
_TOWN = rf"{_WORD}(?: {_WORD}){{0,2}}"
_NEXT = r"(?:, ?|,? ?\r?\n ?| )"
_REST = (
    rf"(?:\.?{_NEXT}{_UNIT})?"
    rf"(?:\.?{_NEXT}(?:{_TOWN}(?:{_NEXT}{_TOWN})?{_NEXT}{_POSTCODE}|{_POSTCODE} {_TOWN})|, {_TOWN})?"
)
_STATES = (
    "A[KLRZ]|C[AOT]|D[CE]|FL|GA|HI|I[ALN]|K[SY]|LA|M[ADEINOST]|N[CDEHJMVY]"
    "|O[HKR]|P[AR]|RI|S[CD]|T[NX]|UT|V[AT]|W[AIVY]"
)
_DATED = r"(?:\S+ ){0,3}(?:Jan|Feb|Mar|Apr|May|Ju[nl]|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6} \d"
_START = r"(?<![A-Za-z\d_$€£#])(?<!\d[.,:])"
_AFTER_ENDING = re.compile(rf"\.? (?:No[:.] ?)?{_HOUSE}{_REST}")
_REVERSED_GAP = re.compile(r"\d(?: ?[:.]oN)? \.?")
_REVERSED_TYPE_WORDS = "|".join(word[::-1] for word in _TYPES_ENDING_NAME.split("|") if word[0] == " ")
_REVERSED_STREET = re.compile(
    rf"(?:{_REVERSED_TYPE_WORDS})?(?:[^\W\d]|-){{0,40}}[^\W\da-z_](?![^\W\d])"
    r"|[^\W\d]{1,7} (?:[^\W\d]|-){0,30}[^\W\da-z_](?!\w)"
)


def _as_anchor(words: str) -> str:
    return re.sub(r"[^\x00-\x7f]", r"\\?", words)


def _named_then_numbered(text: str, start: int, end: int) -> Span | None:
    """`Lindenweg 4`. The anchor ends at the number's first digit."""
    name_end = walk_back(_REVERSED_GAP, text, end, 8)
    start = walk_back(_REVERSED_STREET, text, name_end, 48)
    rest = _AFTER_ENDING.match(text, name_end)
    return (start, rest.end()) if rest and name_end - start > 5 else None


def _around(shape: str, sign: str = "") -> Callable[[str, int, int], Span | None]:
    """Reads a `shape` that holds the anchor's end. It is looked for only if `sign` is next to that."""
    pattern, near = re.compile(shape), re.compile(sign)

    def read(text: str, start: int, end: int) -> Span | None:
        if not near.search(text, max(end - 32, 0), end + 8):
            return None
        matches = pattern.finditer(text, max(end - 80, 0), end + 100)
        return next((match.span() for match in matches if match.start() < end <= match.end()), None)

    return read


# Where a label or a flat's number says that this is an address, its case does not matter.
_ANY_WORD = r"[^\W\d_](?:[^\W\d_]|['’-]){0,24}+\.?"
_ANY_STREET = rf"{_HOUSE},? (?:(?:{_ANY_WORD}|{_HOUSE}) ){{0,4}}(?:{_ANY_WORD}|{_HOUSE})"
_ANY_UNIT = r"(?i:apt\.?|apartment|suite|ste\.) #?\d{1,5}[A-Za-z]?\b"
_ANY_TOWN = rf"(?:(?:,? ?\n ?|, ){_ANY_WORD}(?: {_ANY_WORD}){{0,2}}){{1,3}},? {_POSTCODE}"
_CITY_FIRST = (
    r"(?:[一-鿿]{2,3}[省市区县镇]){1,4}[一-鿿]{1,8}(?:路|街|道|巷)(?:[一-鿿]段)?(?:\d{1,4}[弄巷])?\d{1,5}[号號]"
    r"(?:\d{1,5}(?:号楼|单元|[栋楼樓室层])){0,3}"
    r"|(?:〒 ?\d{3}-\d{4} ?)?(?:東京都|北海道|大阪府|京都府|[一-鿿]{2,3}県|[一-鿿]{1,4}[市区])[一-鿿ぁ-ヶ]{1,16}"
    r"\d{1,4}(?:丁目\d{1,4}(?:番地?|-)|-|番地?)\d{1,4}(?:号|-\d{1,4})?"
    r"|(?:[가-힣]{1,7}[시도군구] ){1,3}[가-힣\d]{1,10}[로길] ?\d{1,4}(?:번?길 \d{1,4})?(?:-\d{1,3})?"
)
_CYRILLIC = (
    r"(?<![^\W\d])(?i:в?ул\.|в?улиц[аеуыя]|пр-т|просп\.|проспект|пер\.|переулок|бул\.|бульвар|шоссе) ?"
    rf"{_NAME},? (?:д\. ?|дом |буд\. ?)?\d{{1,4}}[а-я]?\b(?:,? (?:кв|корп|стр)\.? ?\d{{1,4}}){{0,2}}"
)

_AFTER_NAME = f"{_TYPES_AFTER_NAME}|{_TYPES_AFTER_NAME.upper()}"
ADDRESSES = [
    starting_at(
        "address",
        r"\b\d{1,5}[A-Za-z]?(?:[-/]\d{1,4})?,? (?:[A-Z?]|\d{1,3}(?:st|nd|rd|th) |rue|av|bou|che|imp|all|qua|pla)",
        rf"{_START}{_HOUSE},? (?:(?:(?:{_WORD}\.?|\d{{1,3}}(?:st|nd|rd|th)) ){{1,4}}(?:{_AFTER_NAME})(?!{LETTER})"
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
        Pattern(rf"(?:{_as_anchor(_TYPES_ENDING_NAME)}|Stra(?:\?|ss)e|Weg|Platz|Allee)\.? (?:No[:.] ?)?\d"),
        _named_then_numbered,
    ),
    starting_at(
        "address",
        r"\b(?:(?i:p\.? ?o\.? box|postfach|postbus|postboks|casella postale|caixa postal)|PSC|Apartado) \d",
        rf"\D+\d{{1,6}}\b(?:,? Box \d{{1,5}})?{_REST}",
    ),
    Detector(
        "address",
        Pattern(r"\b[ADF]PO,? A[AEP] \d{5}\b", caseless=True),
        _around(r"(?i)(?:\b(?:PSC|Unit|CMR) \d{1,5},? Box \d{1,5},?\s{1,2})?[ADF]PO,? A[AEP] \d{5}"),
    ),
    starting_at(
        "address",
        r"\b[Cc]orner of [^\n]",
        rf"\w+ of (?P<value>(?:(?:{_ANY_WORD}|\d{{1,5}}[a-z]{{0,2}}) ){{1,5}}(?:and|&) "
        rf"(?:(?:{_ANY_WORD}|\d{{1,3}}[a-z]{{2}}) ){{1,3}}(?:(?i:street|avenue|road|boulevard)|{_AFTER_NAME})\b)",
    ),
    Detector(
        "address",
        Pattern(r"\?\?\d{1,5}[?-]|\? \d", apart=True),
        _around(_CITY_FIRST, r"\d[号號弄丁番]|[一-鿿]\d+-|[로길] ?\d"),
    ),
    Detector(
        "address",
        Pattern(r"\?[,.]? \d|\?\.\d", apart=True),
        _around(_CYRILLIC, "[Уу]л[.и]|[Пп](?:р-т|росп|ер[.е])|[Бб]ульвар|шоссе"),
    ),
    # A street of no known type counts before a postcode and a town.
    Detector(
        "address",
        Pattern(r"\d[a-z]?,\s(?:\d{4,5}|\d\d-\d{3}|\d{3} \d\d|\d{4} ?[A-Z]{2}) [A-Z?]"),
        _around(
            rf"(?<![^\W\d])(?![a-z]|{_DATED}){_NAME} \d{{1,3}}[a-z]?,\s(?!(?:19|20)\d\d ){_POSTCODE} {_TOWN}"
        ),
    ),
    Detector(
        "address",
        Pattern(r", [A-Z]{2} \d{5}\b"),
        _around(rf"(?:{_START}{_HOUSE} {_NAME}\.?,?\s)?(?<!\w){_TOWN}, (?:{_STATES}) \d{{5}}(?:-\d{{4}})?"),
    ),
    starting_at(
        "address",
        r"(?i)(?:\bzip|post(?:al)?[ _]?code|postleitzahl|\bplz|code postal|digo postal)",
        rf"(?i:[a-z]+(?:[ _]?(?:code|postal))?)[\"']?(?::| is:?| =)? ?[\"']?(?P<value>{_POSTCODE})(?![.,]\d)",
    ),
    # A street of no known type counts when a flat's number follows it, or a sentence calls it an address.
    starting_at(
        "address",
        r"\b\d{1,5} [A-Z?]",
        rf"{_START}{_HOUSE} {_NAME}(?: {_HOUSE})?(?=\.?{_NEXT}(?!#){_UNIT}){_REST}",
    ),
    Detector(
        "address",
        Pattern(r"\s(?:apt\.?|apartment|suite|ste\.) #?\d"),
        _around(rf"{_START}{_ANY_STREET}(?<!test)(?<! the)(?<! in){_NEXT}{_ANY_UNIT}(?:{_ANY_TOWN})?"),
    ),
    starting_at(
        "address",
        r"\b(?:[Aa]ddress(?: is:?|:)|(?:liv|resid)(?:es?|ed|ing) at)\s{1,8}\d{1,5} [a-z?]",
        rf"[A-Za-z]+(?: [a-z]+)?:?\s+(?P<value>{_HOUSE} (?:{_ANY_WORD} ){{1,4}}"
        rf"(?:(?i:{_TYPES_AFTER_NAME})\b|{_HOUSE})(?:{_NEXT}{_ANY_UNIT})?(?:{_ANY_TOWN})?)",
    ),
    starting_at(
        "address",
        r"\b(?:[Aa]ddress(?: is:?|:)|(?:liv|resid)(?:es?|ed|ing) (?:at|on)"
        r"|(?:moved|ship|deliver|shipped|delivered) to|Adresse:|Anschrift:|Direcci\?n:|Indirizzo:|Endere\?o:|Adres:)\s",
        rf"[^\W\d]+(?: [a-z]+)?:?\s{{1,8}}(?P<value>(?:{_HOUSE},? {_NAME}|{_NAME},? {_HOUSE}){_REST})",
    ),
]
