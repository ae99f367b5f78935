"""What a final answer must rest on."""

from checkrein.spec.section import Section


class Answers(Section):
    pass
