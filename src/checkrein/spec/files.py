"""The bounds under `files`."""

from checkrein.spec.section import Section


class Files(Section):
    pass
