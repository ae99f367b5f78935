"""Masks personal data and secrets in OpenTelemetry spans. It needs the application's `opentelemetry-sdk`."""

from collections.abc import Iterable
from typing import TypeVar

from opentelemetry.attributes import BoundedAttributes
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Event, ReadableSpan, Span, SpanProcessor
from opentelemetry.sdk.util import BoundedList
from opentelemetry.trace import Link, Status

from checkrein.integrations.masking import masked_fields, masked_text
from checkrein.runtime.guard import Guard

T = TypeVar("T")


class MaskingSpanProcessor(SpanProcessor):
    """Gives `next_processor` a masked copy of each span that ends. Register this one in its place."""

    def __init__(self, guard: Guard, next_processor: SpanProcessor) -> None:
        self._guard, self._next = guard, next_processor

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        self._next.on_start(span, parent_context)

    def _on_ending(self, span: Span) -> None:
        self._next._on_ending(span)

    def on_end(self, span: ReadableSpan) -> None:
        guard, status = self._guard, span.status
        events = (
            Event(masked_text(guard, event.name), self._attributes(event), event.timestamp)
            for event in span.events
        )
        links = (Link(link.context, self._attributes(link)) for link in span.links)
        masked = ReadableSpan(
            name=masked_text(guard, span.name),
            context=span.context,
            parent=span.parent,
            resource=span.resource,
            attributes=self._attributes(span),
            events=_counted(events, span.dropped_events),
            links=_counted(links, span.dropped_links),
            kind=span.kind,
            status=Status(status.status_code, status.description and masked_text(guard, status.description)),
            start_time=span.start_time,
            end_time=span.end_time,
            instrumentation_scope=span.instrumentation_scope,
        )
        self._next.on_end(masked)

    def shutdown(self) -> None:
        self._next.shutdown()

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        return self._next.force_flush(timeout_millis)

    def _attributes(self, holder: ReadableSpan | Event | Link) -> BoundedAttributes:
        attributes = BoundedAttributes(attributes=masked_fields(self._guard, holder.attributes or {}))
        attributes.dropped += holder.dropped_attributes
        return attributes


def _counted(items: Iterable[T], dropped: int) -> BoundedList[T]:
    """Exporters read from the list how many items the SDK's limits dropped."""
    kept = BoundedList.from_seq(None, items)
    kept.dropped = dropped
    return kept
