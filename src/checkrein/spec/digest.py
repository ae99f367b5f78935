"""Digests of a tool's definition and of the settings in force."""

import hashlib
import json

from checkrein.spec.models import Manifest, Settings


def definition_digest(name: str, manifest: Manifest) -> str:
    """Keys at their default are left out, so a pin survives a release that adds a key.

    `audience` and `creates` are left out as well, since packs gained them after their tools had been pinned.
    """
    keys = manifest.model_dump(
        by_alias=True, exclude_defaults=True, exclude={"digest", "enabled", "audience", "creates"}
    )
    return _digest({"name": name, "manifest": keys})


def settings_digest(settings: Settings) -> str:
    return _digest(settings.model_dump(by_alias=True))


def text_digest(text: str) -> str:
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def _digest(value: object) -> str:
    # The standard library's encoder, because pins must not move with a dependency's float format.
    return text_digest(json.dumps(value, sort_keys=True, separators=(",", ":")))
