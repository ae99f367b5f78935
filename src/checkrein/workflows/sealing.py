"""Everything that DBOS stores is encrypted JSON, which says where it belongs."""

import json
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from typing import Any, ClassVar, NoReturn

from dbos import DBOS, Serializer
from dbos._serialization import DefaultSerializer

from checkrein.core.errors import StoreError
from checkrein.store.backend import WrongKey
from checkrein.store.keys import Keys, Tampered
from checkrein.workflows.errors import Failed, Stopped

_OUTDATED = "The master key was replaced after this process started. Restart the process with the new key."


@dataclass(frozen=True, slots=True)
class Parcel:
    """DBOS also reads rows of plain JSON. Those cannot become a Parcel, so they cannot be passed off as ours."""

    place: str
    text: str = field(repr=False)


def pack(value: Any, place: str) -> Parcel:
    return Parcel(place, json.dumps(value))


def unpack(parcel: object, place: str) -> Any:
    if not isinstance(parcel, Parcel) or parcel.place != place:
        if Sealer.is_outdated:  # a workflow must not fail for good on what a restart will be able to read
            raise Stopped if DBOS.workflow_id else WrongKey(_OUTDATED)
        raise Tampered("A workflow's stored data was altered, or is in the wrong place.")
    return json.loads(parcel.text)


class Sealer(Serializer):
    """DBOS's rows stay as they are when the master key is replaced, so each names its key: `GENERATION:BASE64`."""

    # Whether a row has named a newer key. DBOS swallows the error, and runs once in a process.
    is_outdated: ClassVar[bool] = False

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._prefix = f"{len(keys.retired)}:" if keys.retired else ""
        Sealer.is_outdated = False

    def name(self) -> str:
        return "checkrein_1"

    def serialize(self, data: Any) -> str:
        sealed = self._keys.seal(json.dumps(data, default=_encode).encode(), "workflows")
        return self._prefix + b64encode(sealed).decode()

    def deserialize(self, serialized_data: str) -> Any:
        prefix, _, sealed = serialized_data.rpartition(":")
        generation = int(prefix) if prefix.isdecimal() else 0
        if generation > len(self._keys.retired):
            Sealer.is_outdated = True
            raise WrongKey(_OUTDATED)
        keys = self._keys.generations[generation]
        return json.loads(keys.unseal(b64decode(sealed), "workflows"), object_hook=_decode)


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
