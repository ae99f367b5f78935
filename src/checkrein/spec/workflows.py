"""How workflows validate and keep their data."""

from checkrein.spec.section import Section


class Workflows(Section):
    pass
