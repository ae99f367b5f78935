"""Workers are killed at random moments, and each new one first repeats what the last was doing."""

import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress
from itertools import count

from checkrein import ApprovalRequired
from tests.durability.shop import FORK, PROMPT, attempt, effect, effects, shop, valid_records

KILLS = 100  # on each backend
KILLS_WHILE_CREATING = 10
PHASES = ("opening", "between calls", "admitting", "before the effect", "after the effect", "releasing")
SPEC = {"budgets": {"calls": {"per": "all", "calls": 10**6}}}


def spin(seconds):
    """A sleep would hand the processor to the killer, and so attract the kills."""
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


class Worker:
    """`phase` and `order` are shared memory, which the parent reads after the kill."""

    def __init__(self):
        self.phase, self.order = FORK.RawValue("i"), FORK.RawValue("i")
        self.fatal_phase = None

    def enter(self, phase):
        self.phase.value = PHASES.index(phase)
        if phase == self.fatal_phase:
            os.kill(os.getpid(), signal.SIGKILL)

    def serve(self, guard, order, *, again):
        """A key protects `pay`, and a single approval `refund`. Only its record follows `ship`."""
        tool = ("pay", "refund", "ship")[order % 3]
        if tool == "ship" and again:
            return
        run = guard.run(PROMPT, id=None if tool == "ship" else f"run-{order // 12}")

        def handler(order):
            self.enter("before the effect")
            spin(0.0004)
            effect(order=order, tool=tool, run=run.id, call=run.last)
            self.enter("after the effect")
            spin(0.0004)
            self.enter("releasing")

        self.enter("admitting")
        if tool == "refund" and not again:
            try:
                run.call(tool, {"order": order}, handler)
            except ApprovalRequired as asked:
                guard.approvals.approve(asked.approval_id, by="bo")
        answer = attempt(run, tool, {"order": order}, handler)
        self.enter("between calls")
        repeats = ("idempotency.duplicate", "idempotency.uncertain", "approval.required")
        assert answer == "ran" or (again and answer in repeats)

    def work(self, ready):
        with shop(**SPEC) as guard:
            guard.approvals.pending()
            self.enter("between calls")
            ready.send(True)
            last = self.order.value
            for order in count(last):
                self.order.value = order
                self.serve(guard, order, again=order == last)

    def kill_after(self, seconds, *, once_open):
        self.enter("opening")
        heard, ready = FORK.Pipe(duplex=False)
        process = FORK.Process(target=self.work, args=(ready,), daemon=True)
        process.start()
        with heard, ready, suppress(EOFError):
            ready.close()
            if once_open:
                heard.recv()
            time.sleep(seconds)
            process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL, "The worker stopped by itself."
        return PHASES[self.phase.value]

    def kill_in(self, phase):
        """Chance may miss a short phase, above all on a slow machine."""
        self.fatal_phase = phase
        heard, ready = FORK.Pipe(duplex=False)
        with heard, ready:
            process = FORK.Process(target=self.work, args=(ready,), daemon=True)
            process.start()
            process.join(60)
        self.fatal_phase = None
        assert process.exitcode == -signal.SIGKILL, "The worker stopped by itself."
        return phase


def test_no_kill_loses_a_record_or_repeats_an_effect(state, tmp_path):
    worker, chance = Worker(), random.Random(1)
    with shop(tmp_path, **SPEC) as guard:  # so that no worker spends its life on imports
        for tool in ("pay", "refund", "ship"):
            attempt(guard.run(PROMPT, id="warm"), tool, {"order": 0}, dict)
    window = 0.15 if state.startswith("postgres") else 0.06  # for several calls
    landed = Counter(
        worker.kill_after(chance.uniform(0, window), once_open=kill >= KILLS_WHILE_CREATING and kill % 10 > 0)
        for kill in range(KILLS)
    )
    landed.update(worker.kill_in(phase) for phase in PHASES[2:] for _ in range(3))

    with shop(**SPEC) as guard:
        records, made = valid_records(guard), effects()
        (budget,) = guard.budgets.balances()
        admitted = Counter((r["run"], r["call"], r["tool"]) for r in records if r.get("verdict") == "allow")
        ended = {(r["run"], r["call"], r["tool"]) for r in records if r["type"] == "outcome"}
        happened = {(e["run"], e["call"], e["tool"]): e["order"] for e in made}
        print(dict(landed), len(made), "effects,", len(happened.keys() - ended), "with no outcome")

        assert len({e["order"] for e in made}) == len(happened) == len(made) > 0
        assert ended <= happened.keys() <= admitted.keys()
        assert admitted.total() == len(admitted) == budget.used

        for key, order in happened.items():
            if key[2] == "pay":
                expected = "idempotency.duplicate" if key in ended else "idempotency.uncertain"
                assert attempt(guard.run(PROMPT), "pay", {"order": order}) == expected
        assert attempt(guard.run(PROMPT, id="run-0"), "pay", {"order": -1}) == "ran"

    # The kills did land inside calls: by the workers' own account, and by what the log lacks.
    assert min(landed["opening"], landed["admitting"], landed["releasing"]) > 0
    assert len(happened.keys() - ended) >= max(1, landed["after the effect"])
    assert len(admitted.keys() - happened.keys()) > 0
