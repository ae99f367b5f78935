from contextlib import closing

import pytest

from checkrein import Guard


@pytest.fixture
def guard():
    with closing(Guard.load({})) as guard:
        yield guard
