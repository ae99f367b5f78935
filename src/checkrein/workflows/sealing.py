"""Everything that DBOS stores is encrypted JSON, which says where it belongs."""

import json
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

from dbos import Serializer
from dbos._serialization import DefaultSerializer

from checkrein.core.errors import StoreError
from checkrein.store.keys import Keys, Tampered
from checkrein.workflows.errors import Failed


@dataclass(frozen=True, slots=True)
class Parcel:
    """DBOS also reads rows of plain JSON. Those cannot become a Parcel, so they cannot be passed off as ours."""

    place: str
    text: str = field(repr=False)


def pack(value: Any, place: str) -> Parcel:
    return Parcel(place, json.dumps(value))


def unpack(parcel: object, place: str) -> Any:
    if not isinstance(parcel, Parcel) or parcel.place != place:
        raise Tampered("A workflow's stored data was altered, or is in the wrong place.")
    return json.loads(parcel.text)


class Sealer(Serializer):
    def __init__(self, keys: Keys) -> None:
        self._keys = keys

    def name(self) -> str:
        return "checkrein_1"

    def serialize(self, data: Any) -> str:
        return b64encode(self._keys.seal(json.dumps(data, default=_encode).encode(), "workflows")).decode()

    def deserialize(self, serialized_data: str) -> Any:
        """DBOS's rows are not encrypted again when the master key is replaced, so the retired keys count too."""
        sealed = b64decode(serialized_data)
        for keys in reversed(self._keys.generations):
            with suppress(Tampered):
                return json.loads(keys.unseal(sealed, "workflows"), object_hook=_decode)
        raise Tampered("A workflow's stored data was altered, or was written under a newer master key.")


def forbid_pickle() -> None:
    """DBOS unpickles any row tagged `py_pickle`, whichever serializer it was given."""

    def refuse(*_: object) -> NoReturn:
        raise StoreError("A workflow's row holds a pickle, which is never loaded.")

    DefaultSerializer.deserialize = refuse  # type: ignore[method-assign,assignment]


def _encode(value: object) -> dict[str, Any]:
    if isinstance(value, Parcel):
        return {"$parcel": [value.place, value.text]}
    if isinstance(value, Exception):
        return {"$error": [type(value).__name__, str(value)]}
    raise TypeError(f"A {type(value).__name__} cannot be stored.")


def _decode(fields: dict[str, Any]) -> object:
    if "$parcel" in fields:
        return Parcel(*fields["$parcel"])
    return Failed(*fields["$error"]) if "$error" in fields else fields
