"""What one replica has served, in Prometheus's text format. No label holds anything that a client chose."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate

from checkrein.core.decision import Verdict
from checkrein.runtime import public

_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)
_SECONDS = "http_response_seconds"
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


class Meter:
    """Use it on the event loop only."""

    def __init__(self) -> None:
        self._requests = Counter[tuple[str, int]]()
        self._buckets: dict[str, list[int]] = defaultdict(lambda: [0] * (len(_BOUNDS) + 1))
        self._seconds: dict[str, float] = defaultdict(float)

    def add(self, route: str, status: int, seconds: float) -> None:
        self._requests[route, status] += 1
        self._buckets[route][bisect_left(_BOUNDS, seconds)] += 1
        self._seconds[route] += seconds

    def lines(self) -> Iterator[str]:
        counts = [({"route": route, "status": status}, n) for (route, status), n in self._requests.items()]
        yield from family("http_requests_total", "counter", "Requests answered.", counts)
        yield from family(_SECONDS, "histogram", "Time until a response began.", ())
        for route, buckets in self._buckets.items():
            for bound, count in zip((*_BOUNDS, "+Inf"), accumulate(buckets), strict=True):
                yield _sample(f"{_SECONDS}_bucket", {"route": route, "le": bound}, count)
            yield _sample(f"{_SECONDS}_sum", {"route": route}, self._seconds[route])
            yield _sample(f"{_SECONDS}_count", {"route": route}, sum(buckets))


def decision_lines() -> Iterator[str]:
    decisions, reasons = public.counts()
    totals = dict.fromkeys(Verdict, 0)
    for (_, verdict, _), count in decisions.items():
        totals[verdict] += count
    by_verdict = [({"verdict": verdict}, count) for verdict, count in totals.items()]
    by_tool = [(_labels(*key), count) for key, count in decisions.items()]
    by_code = [(_labels(*key[:3]) | {"code": key[3]}, count) for key, count in reasons.items()]
    yield from family("decisions_total", "counter", "Recorded decisions.", by_verdict)
    yield from family("tool_decisions_total", "counter", "Recorded decisions, by tool.", by_tool)
    yield from family("decision_reasons_total", "counter", "Decisions that gave a reason code.", by_code)


def _labels(tool: str, verdict: Verdict, enforced: bool) -> dict[str, str]:
    return {"tool": tool, "verdict": verdict, "enforced": "true" if enforced else "false"}


def family(
    name: str, kind: str, meaning: str, samples: Iterable[tuple[Mapping[str, object], float]]
) -> Iterator[str]:
    yield f"# HELP checkrein_{name} {meaning}\n# TYPE checkrein_{name} {kind}\n"
    yield from (_sample(name, labels, value) for labels, value in samples)


def _sample(name: str, labels: Mapping[str, object], value: float) -> str:
    pairs = ",".join(f'{key}="{str(text).translate(_ESCAPES)}"' for key, text in labels.items())
    return f"checkrein_{name}{{{pairs}}} {value}\n" if pairs else f"checkrein_{name} {value}\n"
