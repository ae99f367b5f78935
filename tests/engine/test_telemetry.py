import subprocess
import sys
from contextlib import closing

import pytest
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider

from checkrein import Denied, Guard
from checkrein.engine import telemetry

SPEC = {"version": 1, "tools": {"ping": {"effect": "read"}}}


@pytest.fixture
def exporter(monkeypatch):
    exporter, provider = InMemoryLogRecordExporter(), LoggerProvider(shutdown_on_exit=False)
    provider.add_log_record_processor(SimpleLogRecordProcessor(exporter))
    monkeypatch.setattr(telemetry, "_logger", lambda api: provider.get_logger("checkrein"))
    return exporter


def allow_then_deny():
    with closing(Guard.load(SPEC)) as guard:
        run = guard.run("marker", tenant="acme")
        assert run.call("ping", {"text": "marker"}, lambda text: text) == "marker"
        with pytest.raises(Denied):
            run.call("wipe", {"marker": "marker"}, lambda marker: None)
        return [record for record in guard.store.audit.records() if record["type"] == "decision"]


def test_each_decision_is_an_event_in_the_current_trace_without_content(exporter):
    with TracerProvider().get_tracer("agent").start_as_current_span("turn") as span:
        records = allow_then_deny()
    events = [each.log_record for each in exporter.get_finished_logs()]
    assert len(events) == len(records) == 2
    for event, record in zip(events, records, strict=True):
        assert (event.event_name, event.trace_id) == ("gen_ai.evaluation.result", span.context.trace_id)
        assert event.attributes["gen_ai.evaluation.score.label"] == record["verdict"]
        assert event.attributes["gen_ai.tool.name"] == record["tool"]
        assert event.attributes["gen_ai.conversation.id"] == record["run"]
        assert event.attributes["checkrein.tenant"] == "acme"
        assert list(event.attributes["checkrein.reasons"]) == [each["code"] for each in record["reasons"]]
    assert not any("marker" in each.to_json() for each in exporter.get_finished_logs())


@pytest.mark.parametrize(
    ("part", "method"), [(InMemoryLogRecordExporter, "export"), (SimpleLogRecordProcessor, "on_emit")]
)
def test_a_failing_exporter_changes_no_decision(exporter, monkeypatch, part, method):
    monkeypatch.setattr(part, method, lambda *_: 1 / 0)
    assert [record["verdict"] for record in allow_then_deny()] == ["allow", "deny"]


def test_opentelemetry_is_used_once_the_application_loads_it_and_not_before():
    script = f"""
import sys
from checkrein import Guard
run = Guard.load({SPEC}).run("Ping")
run.call("ping", {{}}, lambda: None)
print("opentelemetry" in sys.modules)
from opentelemetry._logs import set_logger_provider
run.call("ping", {{}}, lambda: None)
from opentelemetry.sdk._logs import LoggerProvider, export
exporter, provider = export.InMemoryLogRecordExporter(), LoggerProvider()
provider.add_log_record_processor(export.SimpleLogRecordProcessor(exporter))
set_logger_provider(provider)
run.call("ping", {{}}, lambda: None)
print(len(exporter.get_finished_logs()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "1"]
