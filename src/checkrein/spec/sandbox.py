"""The bounds under `sandbox`."""

from checkrein.spec.section import Section


class Sandbox(Section):
    pass
