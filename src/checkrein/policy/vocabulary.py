"""The names that a policy may use without defining them."""

GIVEN = ("args", "tool", "principal", "tenant", "agent", "now")
CONSTANTS = {"true": True, "false": False, "null": None}
AGGREGATES = ("count", "sum", "min", "max")
EVENT_FIELDS = ("args", "result", "text", "agent", "metadata", "tool", "role", "id", "time")
ORIGIN_LEVELS = ("user", "run", "system", "peer", "text")

ACTIONS = {"call": 1, "request": 2, "prompt": 1}
# For each predicate on history, the argument that is the newest event concerned. Once that event exists,
# all of its rows do.
SUBJECTS = {"result": 0, "attempt": 0, "message": 0, "label": 0, "edge": 1, "reaches": 1}
ARITIES = {**ACTIONS, **dict.fromkeys(SUBJECTS, 2), "earlier": 1, "role": 1, "origin": 2}
EVENT_KINDS = {"result": "result", "attempt": "call", "message": "message"}
