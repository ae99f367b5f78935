from typing import get_args

import pytest

from checkrein.spec import models

SECTIONS = [models.Section]
for found in SECTIONS:
    SECTIONS += [
        section for section in found.__subclasses__() if section.__module__.startswith("checkrein.spec")
    ]
SETTINGS = {
    f"{section.__name__}.{name}": field
    for section in SECTIONS
    for name, field in section.model_fields.items()
    if field.annotation not in SECTIONS
}


@pytest.mark.parametrize("name", SETTINGS)
def test_every_setting_declares_its_direction_and_bounds(name):
    field = SETTINGS[name]
    assert sum(isinstance(marker, models.Tighter) for marker in field.metadata) == 1
    if {int, float} & {field.annotation, *get_args(field.annotation)}:
        assert {"Ge", "Le"} <= {type(marker).__name__ for marker in field.metadata}
