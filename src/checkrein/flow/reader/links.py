"""Tells a link from a file name that looks like one."""

from collections.abc import Iterator

from checkrein.flow.mentions import links_and_addresses

# Top-level domains that are not also the ending of a file or of a name in code, as `.cc` and `.app` are.
_PLAIN_DOMAINS = frozenset(
    ("com", "org", "net", "edu", "gov", "io", "eu", "uk", "us", "ca", "au", "nz", "ie", "de", "at", "ch", "fr",
     "be", "nl", "es", "pt", "br", "mx", "jp", "cn", "tw", "kr", "se", "dk", "fi", "example")
)  # fmt: skip


def named_links(text: str) -> Iterator[str]:
    """The URLs in `text`, as they stand, that the user surely meant as URLs."""
    for kind, link in links_and_addresses(text):
        if kind == "url" and _is_surely_link(link):
            yield link


def _is_surely_link(link: str) -> bool:
    host, _, path = link.partition("/")
    ending = host.partition(":")[0].rpartition(".")[2]
    if "://" in link or host.lower().startswith("www."):
        return True
    return ending in _PLAIN_DOMAINS or ending.isdigit() or (bool(path) and host.islower())
