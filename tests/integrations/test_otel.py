import json
from contextlib import suppress

import pytest
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import Link, SpanKind

from checkrein.integrations.masking import WITHHELD
from checkrein.integrations.otel import MaskingSpanProcessor

EMAIL = "mira.holt@example.org"


@pytest.fixture
def traced(guard):
    def spans(work, **limits):
        exporter = InMemorySpanExporter()
        provider = TracerProvider(span_limits=SpanLimits(**limits))
        provider.add_span_processor(MaskingSpanProcessor(guard, BatchSpanProcessor(exporter)))
        result = work(provider.get_tracer("shop"))
        assert provider.force_flush()
        provider.shutdown()
        return result, exporter.get_finished_spans()

    return spans


def everywhere(tracer):
    link = Link(tracer.start_span("other").get_span_context(), {"who": EMAIL})
    with suppress(ValueError), tracer.start_as_current_span(f"mail {EMAIL}", links=[link]) as span:
        span.set_attributes({"to": (EMAIL, "x"), "db.password": "plum tree", "raw": EMAIL.encode(), "n": 3})
        span.set_attributes({"nested": {"to": [EMAIL]}, EMAIL: True})
        span.add_event(f"sent to {EMAIL}", {"who": EMAIL})
        raise ValueError(EMAIL) from OSError(EMAIL)


def test_every_part_is_masked(traced, monkeypatch):
    _, (span,) = traced(everywhere)
    assert (span.name, span.status.description) == ("mail [EMAIL]", "ValueError: [EMAIL]")
    assert span.attributes == {
        "to": ("[EMAIL]", "x"),
        "db.password": "[PASSWORD]",
        "raw": b"[EMAIL]",
        "n": 3,
        "nested": {"to": ("[EMAIL]",)},
        "[EMAIL]": True,
    }
    assert "OSError: [EMAIL]" in span.events[1].attributes["exception.stacktrace"]
    assert [span.events[0].name, span.links[0].attributes["who"]] == ["sent to [EMAIL]", "[EMAIL]"]
    monkeypatch.setattr(
        json.JSONEncoder, "default", lambda _, raw: raw.decode()
    )  # the SDK cannot print bytes
    assert "mira" not in span.to_json()


def test_a_clean_span_is_unchanged(traced):
    def work(tracer):
        with tracer.start_as_current_span("outer") as outer:
            links = [Link(outer.get_span_context(), {"n": 1})] * 3
            with tracer.start_as_current_span("order 482019376", kind=SpanKind.CLIENT, links=links) as span:
                span.set_attributes({"token_count": 7, "sizes": (1.5, 2.5), "over": "the limit"})
                for name in ("one", "two"):
                    span.add_event(name, {"ok": True})
        return span

    original, (span, _) = traced(work, max_span_attributes=2, max_events=1, max_links=1)
    assert span.to_json() == original.to_json()
    assert (span.dropped_attributes, span.dropped_events, span.dropped_links) == (1, 1, 2)


def test_a_failure_withholds_the_text_and_keeps_the_span(traced, guard, monkeypatch):
    monkeypatch.setattr(guard, "mask", lambda value: 1 / 0)
    _, (span,) = traced(everywhere)
    assert (span.name, span.status.description, len(span.events)) == (WITHHELD, WITHHELD, 2)
    monkeypatch.setattr(
        json.JSONEncoder, "default", lambda _, raw: raw.decode()
    )  # the SDK cannot print bytes
    assert "mira" not in span.to_json()
