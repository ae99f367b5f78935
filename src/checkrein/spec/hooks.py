"""How long hooks and judges may take."""

from checkrein.spec.section import Section


class Hooks(Section):
    pass
