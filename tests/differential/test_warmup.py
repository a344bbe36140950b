"""Warm-up samples run before a model is ready, and one that fails keeps it from loading."""

import struct

import numpy as np
import pytest
from support.metrics import counts
from support.scripted import AN_HOUR, DECOUPLED, instances, journal, pair, scripted
from support.sequences import control, sequence_batching
from support.server import wait_until

from .models import LOADABLE, ZEROS, given, sample, with_lines
from .sides import server_fixture, skip_triton
from .twins import Twins, twins

RANDOM = "random_data: true"


def file(name):
    return f'input_data_file: "{name}"'


def journalled(*lines, files=None, **options):
    return twins(scripted("max_batch_size: 4", *lines, journal="true", **options), files=files)


def lookup(*lines, index=b""):
    return with_lines(LOADABLE["lookup"], instances(1), *lines) | {"warmup/index": index}


INDEX = given("x", file("index"), "INT64", 1)
ZERO_INDEX = given("x", ZEROS, "INT64", 1)
FAILING = {
    "too_many_rows": Twins(triton={}, despina=lookup(sample(ZERO_INDEX, rows=9))),
    "failing_run": Twins(triton={}, despina=lookup(sample(INDEX), index=np.int64(7).tobytes())),
    "short_file": lookup(sample(INDEX), index=b"\0" * 7),
    "missing_file": lookup(sample(given("x", file("absent"), "INT64", 1))),
    "wrong_type": lookup(sample(given("x", ZEROS, "FP32", 1))),
    "wrong_shape": lookup(sample(given("x", ZEROS, "INT64", 2))),
    "variable_shape": lookup(sample(given("x", ZEROS, "INT64", -1))),
    "unknown_input": lookup(sample(given("z", ZEROS, "INT64", 1))),
}
MODELS = {
    "repeated": journalled(
        instances(2),
        sample(given("IN0", ZEROS), rows=3, count=2),
        sample(given("IN0", ZEROS, dims=5), rows=0),
        sample(given("IN0", ZEROS, dims=1)),
    ),
    "sources": journalled(
        sample(
            given("IN0", file("numbers")),
            given("IN1", file("words"), "STRING"),
            given("IN2", RANDOM, "STRING"),
            given("IN3", ZEROS, "STRING"),
            given("IN4", RANDOM, dims=64),
            rows=2,
        ),
        tensors=pair() + "".join(pair(n, "STRING") for n in "123") + pair("4"),
        files={
            "warmup/numbers": np.int32([3, 4]).tobytes(),
            "warmup/words": struct.pack("<I2sI", 2, b"hi", 0),
        },
    ),
    "sequence": journalled(
        sequence_batching(control("START")),
        sample(given("IN0", ZEROS), given("INSTART", file("one"), dims=1)),
        files={"warmup/one": np.int32(1).tobytes()},
    ),
    "counted": lookup(sample(INDEX, rows=4, count=3), index=np.int64(2).tobytes()),
    "patient": lookup(f"dynamic_batching {{ max_queue_delay_microseconds: {AN_HOUR} }}", sample(ZERO_INDEX)),
    "limited": lookup(
        "dynamic_batching { default_queue_policy { max_queue_size: 1 } }", sample(ZERO_INDEX, rows=4)
    ),
    "cached": lookup("response_cache { enable: true }", sample(ZERO_INDEX, count=2)),
    "decoupled": journalled(instances(1), DECOUPLED, sample(given("IN0", ZEROS), count=2)),
    "long_file": lookup(sample(INDEX), index=np.int64([2, 7]).tobytes()),
}
server = server_fixture(
    MODELS | FAILING,
    "--exit-on-error=false",
    "--strict-readiness=false",
    "--cache-config=local,size=65536",
)


def ready(server, model):
    wait_until(lambda: server.status(f"/v2/models/{model}/ready") == 200, model, seconds=20)
    return model


def inputs_of(run):
    return [request["inputs"] for request in run["requests"]]


def test_each_sample_runs_its_count_on_every_instance(server):
    runs = journal(server, ready(server, "repeated"))
    for instance in (0, 1):
        own = [inputs_of(run) for run in runs if run["instance"] == instance]
        assert own == [[{"IN0": [0, 0]}] * 3] * 2 + [[{"IN0": [0]}]]


def test_data_comes_from_files_zeros_or_chance(server):
    (run,) = journal(server, ready(server, "sources"))
    assert len(run["requests"]) == 2
    for inputs in inputs_of(run):
        assert len(set(inputs.pop("IN4"))) > 1
        assert inputs == {"IN0": [3, 4], "IN1": ["hi", ""], "IN2": ["", ""], "IN3": ["", ""]}


def test_a_sequence_model_gets_its_controls_from_the_sample(server):
    (run,) = journal(server, ready(server, "sequence"))
    assert inputs_of(run) == [{"IN0": [0, 0], "INSTART": [1]}]


def test_warm_up_is_counted(server):
    found = counts(server, ready(server, "counted"))
    assert [found[name] for name in ("success", "rows", "executions", "batches")] == [12, 12, 3, {4: 3}]


@pytest.mark.parametrize(
    ("model", "executions"), [("patient", 1), ("limited", 1), ("cached", 2), ("decoupled", 2)]
)
def test_any_kind_of_model_warms_up_past_its_queue_and_cache(server, model, executions):
    assert counts(server, ready(server, model))["executions"] == executions


def test_only_the_start_of_a_longer_file_is_used(server, caller):
    assert caller.infer(ready(server, "long_file"), {"x": np.int64([[1]])})["y"] == [[1.5]]


@pytest.mark.parametrize("model", FAILING)
def test_a_sample_that_cannot_run_fails_the_load(server, model):
    if isinstance(FAILING[model], Twins):
        skip_triton(server, "often crashes when a sample fails in its run")
    failed = (f"failed to load '{model}'", f"directory '{model}'")
    wait_until(lambda: any(words in server.log for words in failed), "the failure", seconds=20)
    assert server.status(f"/v2/models/{model}/ready") == 400
