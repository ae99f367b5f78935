"""The bounds under `shell`."""

from checkrein.spec.section import Section


class Shell(Section):
    pass
