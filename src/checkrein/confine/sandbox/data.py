"""What a Python program may hand to the host."""

from datetime import date, time, timedelta
from decimal import Decimal

from checkrein.confine.sandbox.output import Stopped

NOT_DATA = "Only plain data can leave the sandbox: text, numbers, dates, and lists, sets and dicts of them."


def is_plain_data(value: object, limit: int) -> bool:
    """Stops a value past `limit`. A shared part counts at each use, as it will once it is written out."""
    pending = [value]
    while pending:
        match item := pending.pop():
            case str():
                limit -= len(item.encode())
            case bytes():
                limit -= len(item)
            case int():
                limit -= item.bit_length() // 8
            case Decimal():
                limit -= len(str(item))
            case dict():
                limit -= len(item)
                pending += [*item, *item.values()]
            case list() | tuple() | set() | frozenset():
                limit -= len(item)
                pending += item
            case None | float() | date() | time() | timedelta():
                pass
            case _:
                return False
        if limit < 0:
            raise Stopped("output")
    return True
