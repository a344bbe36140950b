"""The dynamic batcher: sizes, delays, priorities, time-outs, limits and ordering."""

from functools import partial

import numpy as np
import pytest
from support.lineup import Lineup, rows_of
from support.metrics import counting, metric
from support.scripted import AN_HOUR, Gate, instances, journal, pair, scripted
from support.server import wait_until

from .sides import despina_only, server_fixture
from .twins import twins

PATIENT = f"max_queue_delay_microseconds: {AN_HOUR}"
OVERRIDABLE = f"default_timeout_microseconds: {AN_HOUR} allow_timeout_override: true"
# With a limit, Triton too forms a batch only once an instance is free.
ROOMY = "default_queue_policy { max_queue_size: 100 }"


def batched(batching, rows=1, count=1, **options):
    lines = [f"max_batch_size: {rows}", instances(count), f"dynamic_batching {{ {batching} }}"]
    return twins(scripted(*lines, journal="true", **options))


def levels(default, *policies, others=""):
    """Level n has the nth policy, unless that is None and it has `others`."""
    own = [f"priority_queue_policy {{ key: {n} value {{ {p} }} }}" for n, p in enumerate(policies, 1) if p]
    return (
        f"priority_levels: {len(policies)} default_priority_level: {default} "
        f"default_queue_policy {{ {others} }} {' '.join(own)}"
    )


server = server_fixture(
    {
        "plain": twins(scripted("max_batch_size: 8", instances(1), journal="true")),
        "eager": batched(
            f"preferred_batch_size: 4 {ROOMY}", 8, tensors=pair() + pair("1", on_input="optional: true")
        ),
        "patient": batched(f"preferred_batch_size: [2, 4] {PATIENT} {ROOMY}", 8),
        "hasty": batched("max_queue_delay_microseconds: 20000", 8),
        "expiring": batched(f"{PATIENT} default_queue_policy {{ {OVERRIDABLE} }}", 2),
        "ranked": batched(levels(2, None, None, "max_queue_size: 1", others="max_queue_size: 3"), 2),
        "timed": batched(
            levels(
                1,
                OVERRIDABLE,
                f"{OVERRIDABLE} timeout_action: DELAY",
                f"default_timeout_microseconds: {AN_HOUR}",
                "allow_timeout_override: true",
                None,
                others="default_timeout_microseconds: 20000 allow_timeout_override: true",
            )
        ),
        "ordered": batched("preserve_ordering: true", count=2),
        "unordered": batched("", count=2),
    }
)


@pytest.mark.parametrize(
    ("model", "held", "rows", "runs"),
    [
        pytest.param("plain", 1, [1, 1, 2], "a b c", id="no scheduler"),
        pytest.param("eager", 1, [1, 1, 1], "abc", id="no delay"),
        pytest.param("eager", 1, [1, 3, 2, 2, 1], "ab cd e", id="preferred"),
        pytest.param("eager", 1, [3, 3, 3], "a b c", id="passing the preferred"),
        pytest.param("eager", 1, [6, 3, 1], "a bc", id="larger than preferred"),
        pytest.param("patient", 2, [1] * 6, "abcd ef", id="longest preferred"),
        pytest.param("patient", 2, [1, 1, 1, 3], "ab cd", id="shorter preferred"),
        pytest.param("patient", 2, [3, 8, 1, 1], "a b cd", id="never ahead"),
    ],
)
def test_batches_form_by_size(caller, model, held, rows, runs):
    with Lineup(caller, model) as line:
        line.hold(held)
        for id, count in zip("abcdef", rows, strict=False):
            line.queue(id, count)
    assert line.runs() == runs


def test_a_batch_waits_for_a_preferred_size(caller):
    with Lineup(caller, "patient") as line:
        line.queue("a", 3)
        line.send("b")
    assert line.runs() == "ab"


def test_a_batch_waits_no_longer_than_the_delay(server, caller):
    before = metric(server, "nv_inference_queue_duration_us", model="hasty")
    with counting(server, "hasty", success=1, rows=3, executions=1):
        assert caller.infer("hasty", rows_of("a", 3))["OUT0"] == rows_of("a", 3)
    assert metric(server, "nv_inference_queue_duration_us", model="hasty") - before >= 20000


def test_a_batch_has_one_shape_and_one_set_of_optional_inputs(server, caller):
    with Lineup(caller, "eager") as line:
        line.hold()
        line.queue("a")
        for id in "bc":
            line.queue(id, inputs={"IN0": np.int32(rows_of(id)), "IN1": np.int32([[ord(id)]])})
        line.queue("d", width=2)
        line.queue("e")
    # Triton stops at the first misfit, and despina looks past it.
    assert line.runs() == {"triton": "a bc d e", "despina": "ae bc d"}[server.side]
    assert [line[id]["OUT1"] for id in "bc"] == [[[98]], [[99]]]


def test_higher_priorities_run_first_and_share_batches_with_lower_ones(caller):
    with Lineup(caller, "ranked") as line:
        line.hold()
        for id, priority in zip("abcdefg", [3, 2, 1, 2, 1, 2, 1], strict=True):
            line.queue(id, priority=priority)
    assert line.runs() == "ce gb df a"


def test_a_priority_outside_the_levels_is_the_default_one(caller):
    with Lineup(caller, "ranked") as line:
        line.hold()
        for id, priority in zip("abcde", [3, 0, 4, 2**63, 1], strict=True):
            line.queue(id, rows=2, priority=priority)
    assert line.runs() == "e b c d a"


def test_each_level_has_an_exact_limit_and_urgent_work_passes_full_queues(server, caller):
    with counting(server, "ranked", success=6, fail=0), Lineup(caller, "ranked") as line:
        line.hold()
        for id, priority in zip("abcd", [3, 2, 2, 2], strict=True):
            line.queue(id, rows=2, priority=priority)
        for priority in (2, 3):
            refused = caller.infer("ranked", [[1]], priority=priority, id="late")
            assert refused.status == "UNAVAILABLE"
            assert refused.error.startswith("[request id: late] ")
            assert "Exceeds maximum queue size" in refused.error
        line.queue("e", rows=2, priority=1)
    assert line.runs() == "e b c d a"


@despina_only
def test_a_cancelled_request_keeps_no_other_out(server, caller):
    """Triton keeps the place until an instance is free."""
    cancellations = partial(metric, server, "nv_inference_request_failure", model="ranked", reason="CANCELED")
    before = cancellations()
    with Lineup(caller, "ranked") as line:
        line.hold()
        with line.cancelled("a", priority=3):
            assert caller.infer("ranked", [[1]], priority=3).status == "UNAVAILABLE"
        line.send("b", priority=3)
        wait_until(lambda: cancellations() == before + 1, "the place to be given up")
        assert caller.infer("ranked", [[1]], priority=3).status == "UNAVAILABLE"
    assert line.runs() == "b"


def assert_expired(reply):
    assert (reply.status, reply.error.startswith("Request timeout expired")) == ("UNAVAILABLE", True)


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"priority": 5}, id="default"),
        pytest.param({"priority": 1, "timeout": 20000}, id="shortened"),
        pytest.param({"priority": 5, "timeout": AN_HOUR}, id="never lengthened"),
    ],
)
def test_a_time_out_fires_while_a_run_holds_the_model(server, caller, options):
    before = metric(server, "nv_inference_request_failure", model="timed", reason="REJECTED")
    with counting(server, "timed", success=2, fail=1), Lineup(caller, "timed") as line:
        line.hold()
        line.queue("a")
        line.send("b", **options)
        assert_expired(line["b"])
    assert line.runs() == "a"
    assert metric(server, "nv_inference_request_failure", model="timed", reason="REJECTED") == before + 1


def test_a_time_out_fires_while_a_batch_waits_to_fill(caller):
    assert_expired(caller.infer("expiring", [[1]], timeout=20000))


def test_a_time_out_never_interrupts_a_run(caller):
    with Gate(caller.server) as gate:
        running = caller.start("timed", [[1]], timeout=300000, **gate.hold())
        gate.wait_for("started")
        assert_expired(caller.infer("timed", [[2]], timeout=300000))
    assert running.result()["OUT0"] == [[1]]


@pytest.mark.parametrize(
    ("model", "priority"),
    [
        pytest.param("timed", 3, id="no override allowed"),
        pytest.param("timed", 4, id="no default to shorten"),
        pytest.param("plain", 1, id="no scheduler"),
    ],
)
def test_a_requests_time_out_counts_only_where_the_policy_says(caller, model, priority):
    with Lineup(caller, model) as line:
        line.hold()
        line.queue("a", priority=priority, timeout=1)
    assert line.runs() == "a"


def test_without_a_scheduler_priorities_mean_nothing(caller):
    with Lineup(caller, "plain") as line:
        line.hold()
        line.queue("a", priority=2)
        line.queue("b", priority=1)
    assert line.runs() == "a b"


def test_a_delayed_request_goes_behind_its_own_level_only(caller):
    with Lineup(caller, "timed") as line:
        line.hold()
        line.queue("a", priority=3)
        line.queue("b", priority=2, timeout=1)
        line.queue("c", priority=2, timeout=1)
        line.queue("d", priority=2)
    assert line.runs() == "d b c a"


@pytest.mark.parametrize("first", [{}, {"fail": "out of ink"}], ids=["succeeds", "fails"])
@pytest.mark.parametrize("model", ["ordered", "unordered"])
def test_ordering_holds_an_answer_back_for_one_on_another_instance(server, caller, model, first):
    with Gate(server) as gate:
        slow = caller.start(model, [[1]], **gate.hold(**first))
        gate.wait_for("started")
        runs, later = len(journal(server, model)), []
        for width in (1, 2, 1):  # Each starts only once the engine has answered the one before.
            later.append(caller.start(model, [[2] * width]))
            wait_until(lambda: len(journal(server, model)) == runs + len(later), "the other instance")
        if model == "ordered":
            assert not any(call.done() for call in later)
        else:
            assert later[2].result()["OUT0"] == [[2]]
    assert slow.result().status == ("INTERNAL" if first else "OK")
    assert [call.result()["OUT0"] for call in later] == [[[2]], [[2, 2]], [[2]]]
