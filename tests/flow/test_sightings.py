"""Context is searched late, and that changes no answer."""

from checkrein.flow.sightings import Sightings

ADDRESS = ("email", "ann@shop.example")
TEXT = "Whoever wants to know more about the opening hours should write to ann@shop.example today."


def test_each_question_sees_the_context_that_came_before_it():
    for ask in (Sightings.origins, Sightings.is_in_prose):
        sightings = Sightings()
        assert not ask(sightings, ADDRESS)
        sightings.add_context(1, [TEXT])
        assert ask(sightings, ADDRESS)


def test_origins_keep_their_order():
    sightings = Sightings()
    sightings.add_context(1, [TEXT])
    sightings.add(2, "read_inbox", {ADDRESS})
    assert sightings.origins(ADDRESS) == ("context", "read_inbox")
