from datetime import timedelta

import pytest

from checkrein import UsageError
from checkrein.testing import FakeClock


def test_it_moves_only_when_told():
    clock = FakeClock(100)
    assert (clock(), clock()) == (100, 100)
    clock.advance(1.5)
    clock.advance(timedelta(minutes=1))
    assert clock() == 161.5


@pytest.mark.parametrize("by", [-1, float("nan"), float("inf"), timedelta(seconds=-1)])
def test_a_bad_step_is_refused(by):
    clock = FakeClock(100)
    with pytest.raises(UsageError):
        clock.advance(by)
    assert clock() == 100
