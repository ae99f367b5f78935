from tests.guards import *  # noqa: F403
