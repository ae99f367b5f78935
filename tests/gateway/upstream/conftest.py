import sys
from pathlib import Path
from queue import SimpleQueue

import pytest

from checkrein import Guard
from checkrein.runtime.mcp.upstream import connect


class Call:
    def __init__(self, upstream, method, params, answer):
        self.responses, self.progressed, self.asked, self.answer = SimpleQueue(), [], [], answer
        self.end, self.progress = self.responses.put, self.progressed.append
        self.cancel = upstream.send(method, params, self)

    def input(self, method, params, key):
        self.asked.append((method, key))
        return self.answer()

    @property
    def response(self):
        return self.responses.get(timeout=30)


class Connection:
    def __init__(self, guard):
        self.guard, self.notices = guard, SimpleQueue()
        offers = {"elicitation": {"form": {}}, "sampling": {}}
        self.upstream = connect(guard, "s", lambda _, notice: self.notices.put(notice), offers=offers)

    def send(self, method, params, answer=None):
        return Call(self.upstream, method, params, answer)

    def start(self, tool, arguments=None, answer=None, **more):
        return self.send("tools/call", {"name": tool, "arguments": arguments or {}, **more}, answer)

    def result(self, *args, **more):
        response = self.start(*args, **more).response
        assert "result" in response, response
        return response["result"]

    def error(self, *args, **more):
        return self.start(*args, **more).response["error"]["message"]

    def notice(self, method):
        while (notice := self.notices.get(timeout=30))["method"] != method:
            pass
        return notice


@pytest.fixture
def unruly():
    return [sys.executable, "-IS", str(Path(__file__).with_name("unruly_server.py"))]


@pytest.fixture
def server(unruly):
    made = []

    def make(mode="", spec=None, **settings):
        settings = settings if "url" in settings else {"command": [*unruly, mode], **settings}
        made.append(Connection(Guard.load({"mcp": {"servers": {"s": settings}}, **(spec or {})})))
        return made[-1]

    yield make
    for connection in made:
        connection.upstream.close()
        connection.guard.close()
