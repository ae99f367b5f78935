"""What a layer has locked, and the settings that must not loosen because the lock rests on them."""

from dataclasses import dataclass

from checkrein.spec.models import Settings
from checkrein.spec.nodes import KeyPath, any_covers


@dataclass(frozen=True, slots=True)
class Lock:
    """One entry of `locked`, written at `place`. `settings` are those in force after its layer.

    `paths` can only tighten. `holds` cannot loosen, nor can `grants` in the manifest of a tool that comes later.
    `unlocked` is exempt from all three.
    """

    name: str
    place: str
    settings: Settings
    paths: tuple[KeyPath, ...]
    holds: tuple[KeyPath, ...]
    grants: tuple[KeyPath, ...]
    unlocked: tuple[KeyPath, ...]

    def fixes(self, path: KeyPath) -> bool:
        return any_covers(self.paths, path) and not self.frees(path)

    def binds(self, path: KeyPath) -> bool:
        """Whether the lock keeps `path` from loosening."""
        return any_covers((*self.paths, *self.holds), path) and not self.frees(path)

    def frees(self, path: KeyPath) -> bool:
        return any_covers(self.unlocked, path)

    def __str__(self) -> str:
        return f"the lock on `{self.name}` at {self.place}"
