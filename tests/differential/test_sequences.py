"""The sequence batcher: slots, strategies, the backlog, time-outs and cancellation."""

import signal

import pytest
from support.lineup import Lineup
from support.metrics import counting, metric
from support.scripted import AN_HOUR, DECOUPLED, instances, journal, scripted
from support.sequences import END, START, assert_not_active, control, sequence_batching
from support.server import wait_until
from support.wire_grpc import facts, open_stub, output, request

from .sides import despina_only, each_side, prepare, server_fixture
from .twins import twins

CONTROLS = [*map(control, ["START", "END", "READY"]), control("CORRID", "data_type: TYPE_UINT64")]
ITERATIVE = "iterative_sequence: true"
A_MOMENT = 50_000
CANCELLED = {"grpc": "CANCELLED", "http": "INVALID_ARGUMENT"}  # HTTP has only 400 for it.


def slots(rows, strategy="", count=1, controls=CONTROLS, **options):
    batching = sequence_batching(strategy, *controls, **options)
    return twins(scripted(f"max_batch_size: {rows}", instances(count), batching, journal="true"))


def waiting(delay):
    return f"direct {{ minimum_slot_utilization: 0.5 max_queue_delay_microseconds: {delay} }}"


server = server_fixture(
    {
        "direct": slots(4),
        "spread": slots(2, count=2, controls=[]),
        "patient": slots(4, waiting(AN_HOUR)),
        "hasty": slots(4, waiting(A_MOMENT)),
        "oldest": slots(2, "oldest { max_candidate_sequences: 4 }"),
        "choosy": slots(4, f"oldest {{ preferred_batch_size: 2 max_queue_delay_microseconds: {AN_HOUR} }}"),
        "iterative": slots(2, f"{ITERATIVE} oldest {{ max_candidate_sequences: 2 }}"),
        "iterative_direct": slots(2, ITERATIVE),
        "generator": twins(scripted(DECOUPLED, sequence_batching(ITERATIVE))),
        "single": slots(1),
        "forgetful": slots(1, idle=A_MOMENT),
    }
)


def controls_of(request):
    return [request["inputs"][f"IN{kind}"][0] for kind in ("START", "END", "READY", "CORRID")]


@pytest.mark.parametrize(
    ("options", "rows", "says"),
    [
        ({}, 1, "must specify a non-zero or non-empty correlation ID"),
        ({"sequence_id": 7, **START}, 2, "must specify batch-size 1"),
        ({"sequence_id": 7}, 1, "must specify the START flag"),
        ({"sequence_id": 7, **END}, 1, "must specify the START flag"),
    ],
)
@pytest.mark.parametrize("model", ["direct", "oldest"])
def test_a_request_outside_a_sequence_is_refused_and_counted_nowhere(
    server, caller, model, options, rows, says
):
    with counting(server, model, success=0, fail=0):
        reply = caller.infer(model, [[1]] * rows, **options)
    assert (reply.status, says in reply.error) == ("INVALID_ARGUMENT", True)


def test_a_number_and_its_digits_are_different_ids(caller, sequences):
    number, digits = (sequences.new("spread", id=id) for id in (12, "12"))
    assert caller.infer("spread", [[1]], **number, **START).status == "OK"
    assert_not_active(caller.infer("spread", [[1]], **digits))
    assert caller.infer("spread", [[1]], **digits, **START, **END).status == "OK"
    assert caller.infer("spread", [[1]], **number).status == "OK"


def test_the_slot_is_the_row_and_idle_slots_below_get_fillers(server, caller, sequences):
    first, second, third, fourth = sequences.started("direct", 4)
    with Lineup(caller, "direct") as line:
        line.hold(**first)
        line.queue("d", **fourth)
        line.queue("b", **second, **END)
        line.queue("B", **third)
        line.queue("C", **third)
    assert line.runs() == "-bBd --C"
    filler, ending, going, _ = map(controls_of, line.entries()[0]["requests"])
    assert [filler, ending, going] == [
        [0] * 4,
        [0, 1, 1, second["sequence_id"]],
        [0, 0, 1, third["sequence_id"]],
    ]


def test_a_slot_of_another_shape_waits_for_the_next_run(caller, sequences):
    first, *others = sequences.started("direct", 4)
    with Lineup(caller, "direct") as line:
        line.hold(**first)
        for id, width, sequence in zip("bcd", [2, 3, 2], others, strict=True):
            line.queue(id, width=width, **sequence)
    assert line.runs() == "-b-d --c"
    widths = [{len(request["inputs"]["IN0"]) for request in run["requests"]} for run in line.entries()]
    assert widths == [{2}, {3}]


def test_the_lowest_free_slot_is_taken_first(caller, sequences):
    _, second, third = sequences.started("direct", 3)
    with Lineup(caller, "direct") as line:
        line.send("c", **third, **END).result()
        line.send("b", **second, **END).result()
        line.send("n", **sequences.new("direct"), **START).result()
    assert line.runs() == "--c -b -n"


def test_sequences_spread_over_instances_and_stay_there(server, caller, sequences):
    made = sequences.started("spread", 4)
    for sequence in made:
        caller.infer("spread", [[1]], **sequence)
    places = [(len(run["requests"]) - 1, run["instance"]) for run in journal(server, "spread")[-8:]]
    assert places[:4] == places[4:]
    assert [sorted(places[:2]), sorted(places[2:4])] == [[(0, 0), (0, 1)], [(1, 0), (1, 1)]]


@pytest.mark.parametrize("model", ["patient", "choosy"])
def test_a_run_waits_for_enough_sequences(caller, sequences, model):
    first, second = sequences.new(model), sequences.new(model)
    with Lineup(caller, model) as line:
        line.queue("a", **first, **START)
        line.queue("b", **first, **END)
        line.send("A", **second, **START).result()
        line.send("B", **second, **END)
    assert [sorted(run) for run in line.runs().split()] == [["A", "a"], ["B", "b"]]


def test_a_run_waits_no_longer_than_the_delay(server, caller, sequences):
    assert caller.infer("hasty", [[1]], **sequences.new("hasty"), **START, **END)["OUT0"] == [[1]]


def test_oldest_batches_by_age_with_no_fillers_and_one_request_of_a_sequence(caller, sequences):
    first, second, _, fourth = sequences.started("oldest", 4)
    with Lineup(caller, "oldest") as line:
        line.hold(**first)
        line.queue("a", **fourth)
        line.queue("b", **fourth)
        line.queue("c", **fourth)
        line.queue("x", **second)
    assert line.runs() == "ax b c"
    assert controls_of(line.entries()[0]["requests"][1]) == [0, 0, 1, second["sequence_id"]]


@pytest.mark.parametrize("model", ["direct", "oldest"])
def test_a_sequence_runs_in_arrival_order_whatever_the_priorities_and_time_outs(caller, sequences, model):
    (sequence,) = sequences.started(model, 1)
    with Lineup(caller, model) as line:
        line.hold(**sequence)
        line.queue("a", priority=2, timeout=1, **sequence)
        line.queue("b", priority=1, **sequence)
    assert line.runs() == "a b"


@pytest.mark.parametrize("model", ["direct", "oldest"])
def test_a_failed_request_does_not_end_its_sequence(caller, sequences, model):
    (sequence,) = sequences.started(model, 1)
    assert caller.infer(model, [[-1]], **sequence).status == "INVALID_ARGUMENT"
    assert caller.infer(model, [[1]], **sequence)["OUT0"] == [[1]]


def test_a_second_start_restarts_the_sequence_in_its_slot(server, caller, sequences):
    first, second = sequences.started("direct", 2)
    caller.infer("direct", [[1]], **first, **END)
    with Lineup(caller, "direct") as line:
        line.send("a", **second, **START)
    assert line.runs() == "-a"
    assert controls_of(line.entries()[0]["requests"][1]) == [1, 0, 1, second["sequence_id"]]


def test_a_second_start_is_logged(server, caller, sequences):
    (sequence,) = sequences.started("direct", 1)

    def restart_is_logged():  # despina logs only so many a second.
        assert caller.infer("direct", [[1]], **sequence, **START).status == "OK"
        return f"sequence {sequence['sequence_id']} " in server.log

    wait_until(restart_is_logged, "the warning", seconds=10)


def test_an_id_is_free_as_soon_as_its_end_is_accepted(caller, sequences):
    (sequence,) = sequences.started("single", 1)
    with Lineup(caller, "single") as line:
        line.hold(**sequence)
        line.queue("a", **sequence, **END)
        assert_not_active(caller.infer("single", [[1]], **sequence))
        line.queue("b", **sequence, **START)
        line.queue("c", **sequence)
    assert line.runs() == "a b c"
    assert caller.infer("single", [[1]], **sequence).status == "OK"


@pytest.mark.parametrize(("model", "room"), [("single", 1), ("direct", 4), ("oldest", 4)])
def test_sequences_beyond_the_slots_wait_their_turn(caller, sequences, model, room):
    *_, seated = sequences.started(model, room)
    early, late = sequences.new(model), sequences.new(model)
    with Lineup(caller, model) as line:
        line.queue("a", **early, **START)
        line.queue("x", **late, **START)
        line.queue("y", **late, **END)
        line.queue("b", **early, **END)
        line.send("s", **seated).result()
        line.send("e", **seated, **END)
    assert line.runs().replace("-", "") == "s e a b x y"


def test_a_time_out_in_the_backlog_fails_the_whole_sequence(server, caller, sequences):
    before = metric(server, "nv_inference_request_failure", model="single", reason="REJECTED")
    (seated,) = sequences.started("single", 1)
    hurried, calm = sequences.new("single"), sequences.new("single")
    with Lineup(caller, "single") as line:
        line.queue("a", **hurried, **START)
        line.queue("x", **calm, **START, **END)
        line.send("b", timeout=A_MOMENT, **hurried)
        for id in "ab":
            assert line[id].status == "UNAVAILABLE"
            assert "timeout of the corresponding sequence has been expired" in line[id].error
        assert_not_active(caller.infer("single", [[1]], **hurried))
        line.send("e", **seated, **END)
    assert line.runs() == "e x"
    assert metric(server, "nv_inference_request_failure", model="single", reason="REJECTED") == before + 2


def test_an_idle_sequence_loses_its_slot_and_the_model_gets_no_end(caller, sequences):
    idle, waiting = sequences.new("forgetful"), sequences.new("forgetful")
    with Lineup(caller, "forgetful") as line:
        line.send("a", **idle, **START).result()
        line.send("x", **waiting, **START, **END).result()
        assert_not_active(caller.infer("forgetful", [[1]], **idle))
    assert line.runs() == "a x"


@despina_only
def test_neither_a_running_sequence_nor_one_in_the_backlog_idles_out(caller, sequences):
    """Triton counts idle time from a request's arrival, so the running one may lose its slot."""
    seated, waiting, clock = (sequences.new("forgetful") for _ in range(3))
    with Lineup(caller, "forgetful") as line:
        line.hold(**seated, **START)
        line.queue("a", **waiting, **START)
        assert (
            caller.infer("forgetful", [[1]], timeout=4 * A_MOMENT, **clock, **START).status == "UNAVAILABLE"
        )
        line.queue("b", **waiting, **END)
    assert line.runs() == "a b"


@pytest.mark.parametrize("model", ["direct", "oldest"])
def test_cancelling_a_queued_request_ends_its_sequence(caller, sequences, model):
    other, sequence = sequences.started(model, 2)
    with Lineup(caller, model) as line:
        line.hold(**other)
        line.queue("a", **sequence)
        with line.cancelled("b", **sequence):
            line.queue("c", **sequence)
        caller.infer(model, [[1]])  # A round trip, for the cancellation to take effect.
    assert line.runs().replace("-", "") == "a"
    assert line["c"].status == CANCELLED[caller.protocol]
    assert_not_active(caller.infer(model, [[1]], **sequence))
    assert len(sequences.started(model, 3)) == 3  # Its slot is free.


def test_cancelling_in_the_backlog_ends_the_sequence(caller, sequences):
    (seated,) = sequences.started("single", 1)
    leaving, staying = sequences.new("single"), sequences.new("single")
    with Lineup(caller, "single") as line:
        with line.cancelled("a", **leaving, **START):
            line.queue("b", **leaving)
            line.queue("x", **staying, **START, **END)
        line.send("s", **seated).result()
        line.send("e", **seated, **END)
    assert line.runs() == "s e x"
    assert line["b"].status == CANCELLED[caller.protocol]


def test_an_engine_is_told_each_requests_place_in_its_sequence(server, caller):
    for id in (77, "name"):
        for flags in (START, {}, END):
            caller.infer("spread", [[1]], sequence_id=id, **flags)
        places = [run["requests"][-1]["sequence"] for run in journal(server, "spread")[-3:]]
        assert places == [[id, True, False], [id, False, False], [id, False, True]]


@pytest.mark.parametrize("model", ["iterative", "iterative_direct"])
def test_an_iterative_request_comes_again_under_an_id_that_the_server_made_up(caller, model):
    with Lineup(caller, model) as line:
        line.send("a", parameters={"steps": 3}).result()
        line.send("b", parameters={"steps": 1})
    assert line.runs().replace("-", "") == "a a a b"
    starts, _, readies, ids = zip(*(controls_of(run["requests"][-1]) for run in line.entries()), strict=True)
    assert (starts, readies) == ((1, 0, 0, 1), (1, 1, 1, 1))
    assert 0 != ids[0] == ids[1] == ids[2] != ids[3]


@pytest.mark.parametrize("model", ["iterative", "iterative_direct"])
def test_iterative_requests_join_and_leave_a_batch_in_flight(server, caller, model):
    with Lineup(caller, model) as line:
        line.hold(parameters={"steps": 12})
        line.queue("a", parameters={"steps": 3})
        line.queue("b", parameters={"steps": 3})  # It finds no slot until `a` is done.
    runs = line.runs().split()
    assert "".join(id for run in runs for id in run if id in "ab") == "aaabbb"
    assert "".join(runs).count("*") == 11
    assert any(sorted(run) == ["*", "a"] for run in runs)


def test_an_iterative_request_may_answer_at_each_step(stub):
    requests = [request("generator", [n], id=str(n), parameters={"steps": n}) for n in (3, 1, 2)]
    answers = [each.infer_response for each in stub.ModelStreamInfer(iter(requests))]
    seen = [(each.id, output(each)[0], facts(each)["triton_final_response"]) for each in answers]
    assert seen == [(str(n), n, step == n - 1) for n in (3, 1, 2) for step in range(n)]


@each_side
def test_open_sequences_finish_during_shutdown_and_new_ones_are_refused(tmp_path, side):
    with prepare(side, tmp_path, {"direct": slots(4)}) as server, open_stub(server.grpc) as stub:

        def step(id, **flags):
            return stub.ModelInfer.future(request("direct", [[id]], parameters={"sequence_id": id} | flags))

        step(1, **START).result()
        server.process.send_signal(signal.SIGTERM)
        refusal = wait_until(lambda: step(2, **START, **END).exception(), "a refusal")
        assert refusal.code().name == "UNAVAILABLE"
        assert [output(step(1, **flags).result()).tolist() for flags in ({}, END)] == [[[1]]] * 2
        assert server.process.wait(timeout=20) == 0
