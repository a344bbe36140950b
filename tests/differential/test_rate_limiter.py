"""Instances wait for the resources that their group names, across models."""

import re

import pytest
from support.client import Client
from support.metrics import wait_until_queued
from support.scripted import Gate, scripted
from support.server import wait_until

from .models import LOADABLE, with_lines
from .sides import each_side, prepare, server_fixture
from .twins import twins

ON = "--rate-limit=execution_count"


def group(count=1, priority=0, shared=False, **demands):
    resources = [f'resources {{ name: "{k}" count: {n} global: {shared} }}' for k, n in demands.items()]
    return (
        f"instance_group {{ count: {count} rate_limiter {{ priority: {priority} {' '.join(resources)} }} }}"
    )


def needing(*arguments, **options):
    return twins(scripted(group(*arguments, **options)))


server = server_fixture(
    {
        "large": needing(memory=3),
        "small": needing(2, memory=2),
        "both": needing(memory=1, bus=1),
        "bus": needing(bus=1),
        "licensed": needing(2, shared=True, licence=1),
        "often": needing(priority=1, bus=1),
        "seldom": needing(priority=100, bus=1),
    },
    ON,
)


def hold(caller, gate, *models):
    calls = []
    for model in models:
        calls.append(caller.start(model, [1], **gate.hold()))
        gate.wait_for("started", len(calls))
    return calls


@pytest.mark.parametrize(
    ("running", "waiting", "free"),
    [
        pytest.param(["large"], "small", "bus", id="across models"),
        pytest.param(["small"], "small", "both", id="the pool is the largest demand"),
        pytest.param(["bus"], "both", "large", id="one of several"),
        pytest.param(["licensed"], "licensed", "bus", id="a global pool"),
    ],
)
def test_an_instance_waits_until_its_resources_are_free(server, caller, running, waiting, free):
    with Gate(server) as gate:
        calls = hold(caller, gate, *running)
        assert caller.infer(free, [2])["OUT0"] == [2]
        calls.append(caller.start(waiting, [1], **gate.hold()))
        wait_until_queued(server, waiting, 1)
        assert gate.count("started") == len(running)
    assert [call.result()["OUT0"] for call in calls] == [[1]] * len(calls)


def test_a_failed_run_gives_its_resources_back(caller):
    assert caller.infer("large", [-1]).status == "INVALID_ARGUMENT"
    assert caller.infer("small", [1])["OUT0"] == [1]


def test_the_lowest_product_of_executions_and_priority_goes_first(server, caller):
    for model in ("often", "seldom"):
        caller.infer(model, [1])
    with Gate(server) as gate:
        calls = hold(caller, gate, "bus")
        for model in ("seldom", "often"):
            calls.append(caller.start(model, [1], id=f"{model}!"))
            wait_until_queued(server, model, 1)
    assert [call.result().status for call in calls] == ["OK"] * 3
    assert re.findall(r"started (\w+)!", server.log)[-2:] == ["often", "seldom"]


def test_priorities_share_the_turns_between_two_backlogs(tmp_path):
    models = {
        "bus": needing(bus=1),
        "often": needing(priority=1, bus=1),
        "seldom": needing(priority=2, bus=1),
    }
    with prepare("despina", tmp_path, models, ON) as server, Client(server) as caller, Gate(server) as gate:
        calls = hold(caller, gate, "bus")
        for model in ("seldom", "often"):
            calls += [caller.start(model, [1], id=f"{model}!") for _ in range(12)]
            wait_until_queued(server, model, 12)
        gate.open()
        assert [call.result().status for call in calls] == ["OK"] * 25
        assert re.findall(r"started (\w+)!", server.log)[:12].count("often") == 8


@each_side
@pytest.mark.parametrize(
    ("flags", "at_once"), [([], 3), ([ON, "--rate-limit-resource=memory:5"], 2)], ids=str
)
def test_flags_turn_the_limiter_on_and_size_a_pool(tmp_path, side, flags, at_once):
    with (
        prepare(side, tmp_path, {"small": needing(3, memory=2)}, *flags) as server,
        Client(server) as caller,
        Gate(server) as gate,
    ):
        calls = hold(caller, gate, *["small"] * at_once)
        calls.append(caller.start("small", [1], **gate.hold()))
        wait_until_queued(server, "small", 1)
        assert gate.count("started") == at_once
        gate.open()
        assert [call.result()["OUT0"] for call in calls] == [[1]] * len(calls)


def test_a_pool_that_no_flag_names_keeps_its_default_beside_one_that_is_named(tmp_path):
    """Triton 2.51 then sizes it at 0."""
    models = {"both": needing(memory=1, bus=1)}
    with (
        prepare("despina", tmp_path, models, ON, "--rate-limit-resource=bus:4") as server,
        Client(server) as caller,
    ):
        assert caller.infer("both", [1])["OUT0"] == [1]


@each_side
def test_a_pool_too_small_for_an_instance_fails_the_load(tmp_path, side):
    models = {"greedy": with_lines(LOADABLE["scalar"], group(memory=3))}
    flags = [ON, "--rate-limit-resource=memory:2", "--exit-on-error=false"]
    with prepare(side, tmp_path, models, *flags, wait_ready=False) as server:
        wait_until(
            lambda: re.search("failed to load 'greedy'.*memory", server.log), "the failure", seconds=20
        )
        assert server.status("/v2/models/greedy/ready") == 400
