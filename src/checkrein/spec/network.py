"""The bounds under `network`."""

from checkrein.spec.section import Section


class Network(Section):
    pass
