"""Reading and changing the settings of logs and traces while the server runs."""

import json

import pytest
from support.client import PROTOCOLS
from support.program import run
from support.scripted import mirror, serve
from support.settings import log_settings, trace_settings
from support.wire_http import ask
from tritonclient.utils import InferenceServerException

LOG = {
    "log_info": True,
    "log_warning": True,
    "log_error": True,
    "log_verbose_level": 0,
    "log_format": "default",
}
CLEARED = dict.fromkeys(["trace_level", "trace_rate", "trace_count", "log_frequency"])
each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("settings")
    flags = [
        f"--trace-config=triton,file={folder}/trace.json",
        "--trace-config=rate=7",
        "--allow-log-settings=true",
    ]
    with serve(folder, {"a": mirror(), "b": mirror()}, *flags) as running:
        yield running


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("locked"), {"a": mirror()}, "--log-verbose=3") as running:
        yield running


@pytest.fixture(autouse=True)
def restore(server):
    yield
    log_settings(server, **LOG)
    for model in ("", "a"):
        trace_settings(server, model=model, **CLEARED)


@each_protocol
def test_by_default_settings_can_be_read_and_a_change_names_its_flag(locked, protocol):
    assert log_settings(locked, protocol) == LOG | {"log_file": "", "log_verbose_level": 3}
    assert (
        trace_settings(locked, protocol)
        == trace_settings(locked, protocol, "a")
        == {
            "trace_level": ["OFF"],
            "trace_rate": "1000",
            "trace_count": "-1",
            "log_frequency": "0",
            "trace_file": "",
            "trace_mode": "triton",
        }
    )
    with pytest.raises(InferenceServerException, match="--allow-log-settings"):
        log_settings(locked, protocol, log_info=False)
    with pytest.raises(InferenceServerException, match="--trace-config"):
        trace_settings(locked, protocol, trace_rate="1")


def test_a_new_level_and_format_hold_from_the_next_line(server, caller):
    def lines_about(name):
        assert caller.infer("a", [1], id=name + caller.protocol).status == "OK"
        return [line for line in server.log.splitlines() if name + caller.protocol in line]

    assert lines_about("quiet") == []
    changes = {"log_verbose_level": 2, "log_format": "json"}
    assert log_settings(server, caller.protocol, **changes) == LOG | {"log_file": ""} | changes
    assert [json.loads(line)["level"] for line in lines_about("loud")] == ["verbose"]
    log_settings(server, caller.protocol, log_verbose_level=0)
    assert lines_about("hushed") == []


@each_protocol
@pytest.mark.parametrize(
    ("change", "says"), [({"log_file": "x"}, "--log-file"), ({"log_format": "xml"}, "xml")]
)
def test_a_refused_log_change_changes_nothing(server, protocol, change, says):
    with pytest.raises(InferenceServerException, match=says):
        log_settings(server, protocol, log_error=False, log_warning=False, **change)
    assert log_settings(server, protocol) == LOG | {"log_file": ""}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v2/logging", {"log_info": 1}),
        ("/v2/logging", {"log_verbose_level": -1}),
        ("/v2/logging", {"log_verbose_level": 2**32}),
        ("/v2/logging", {"log_format": True}),
        ("/v2/logging", b"{"),
        ("/v2/trace/setting", {"trace_level": [["OFF"]]}),
        ("/v2/trace/setting", {"trace_rate": 1.5}),
        ("/v2/trace/setting", b"[]"),
    ],
)
def test_a_value_of_the_wrong_type_is_the_clients_mistake(server, path, body):
    assert ask(server.http, path, body).status == 400


@each_protocol
def test_a_model_falls_back_to_the_server_and_the_server_to_its_flags(server, protocol):
    def rates():
        return [trace_settings(server, protocol, model)["trace_rate"] for model in ("", "a", "b")]

    assert trace_settings(server, protocol, "a", trace_rate="2")["trace_rate"] == "2"
    assert rates() == ["7", "2", "7"]
    trace_settings(server, protocol, trace_rate="3", trace_level=["TENSORS", "TIMESTAMPS"])
    assert rates() == ["3", "2", "3"]
    assert trace_settings(server, protocol, "a")["trace_level"] == ["TIMESTAMPS", "TENSORS"]
    trace_settings(server, protocol, "a", trace_rate=None)
    assert rates() == ["3", "3", "3"]
    trace_settings(server, protocol, trace_rate=None)
    assert rates() == ["7", "7", "7"]


@each_protocol
@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"trace_file": "x"}, "--trace-config"),
        ({"trace_level": ["TIMESTAMPS"], "trace_rate": "0"}, "non-zero"),
        ({"trace_level": ["OFF", "TENSORS"]}, "only one"),
        ({"trace_level": ["ALL"]}, "'ALL'"),
        ({"trace_rate": "-1"}, "trace_rate"),
        ({"trace_count": "-2"}, "trace_count"),
        ({"model": "absent"}, "unknown model"),
    ],
)
def test_a_refused_trace_change_changes_nothing(server, protocol, change, says):
    before = trace_settings(server, protocol)
    with pytest.raises(InferenceServerException, match=says):
        trace_settings(server, protocol, log_frequency="5", **change)
    assert trace_settings(server, protocol) == before


def test_trace_config_wins_over_the_deprecated_flags_wherever_they_stand(tmp_path):
    flags = ["--trace-level=TENSORS", "--trace-config=level=max", "--trace-config=rate=4", "--trace-rate=5"]
    flags += ["--trace-count=6", "--trace-log-frequency=8", f"--trace-file={tmp_path}/a,b=c"]
    with serve(tmp_path, {}, *flags) as server:
        assert trace_settings(server) == {
            "trace_level": ["TIMESTAMPS"],
            "trace_rate": "4",
            "trace_count": "6",
            "log_frequency": "8",
            "trace_file": f"{tmp_path}/a,b=c",
            "trace_mode": "triton",
        }


def test_one_off_wins_and_with_no_file_tracing_stays_off(tmp_path):
    flags = ["--trace-level=OFF", "--trace-level=TIMESTAMPS", "--trace-config=colour=red"]
    with serve(tmp_path, {}, *flags) as server:
        assert trace_settings(server)["trace_level"] == ["OFF"]
        assert "--trace-config colour is ignored" in server.log
        with pytest.raises(InferenceServerException, match="triton,file"):
            trace_settings(server, trace_level=["TIMESTAMPS"])


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("--trace-config=level", "NAME=VALUE"),
        ("--trace-config=level=ALL", "TIMESTAMPS"),
        ("--trace-config=mode=jaeger", "opentelemetry"),
        ("--trace-rate=x", "rate: 'x'"),
        ("--trace-file={folder}/absent/trace.json", "No such file"),
        ("--trace-file={folder}", "Is a directory"),
        ("--trace-config=mode=opentelemetry --trace-config=opentelemetry,url=ftp://127.0.0.1", "https://"),
        ("--trace-config=mode=opentelemetry --trace-config=opentelemetry,bsp_max_queue_size=0", "from 1"),
        ("--metrics-config=summary_latencies=1", "true or false"),
        ("--metrics-config=summary_quantiles=0.5", "QUANTILE:ERROR"),
        ("--metrics-config=summary_quantiles=1.5:0.1", "from 0 to 1"),
        ("--metrics-config=summary_quantiles=0.5:0.1,0.5:0.2", "twice"),
    ],
)
def test_a_bad_flag_is_refused_at_the_start(tmp_path, flags, says):
    result = run(f"--model-repository={tmp_path}", *flags.format(folder=tmp_path).split())
    assert result.returncode == 1
    assert says in result.stderr
