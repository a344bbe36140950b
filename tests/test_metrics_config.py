"""The metrics that flags and configs turn on, and what a reload does to the counts."""

import math

import pytest
import tritonclient.grpc
from support.client import Client
from support.metrics import buckets, families, metric
from support.scripted import DECOUPLED, mirror, scripted, serve, write_model
from support.server import wait_until
from support.wire_grpc import request
from support.wire_http import ask

FIRST_RESPONSE = "nv_inference_first_response_histogram_ms"
PHASES = ["queue", "compute_input", "compute_infer", "compute_output"]
CACHED = mirror("response_cache { enable: true }")
CACHE = "--cache-config=local,size=1000000"


def with_buckets(bounds):
    control = f'metric_identifier {{ family: "{FIRST_RESPONSE}" }} histogram_options {{ buckets: {bounds} }}'
    return mirror(f"model_metrics {{ metric_control {{ {control} }} }}")


def models_in(server, family):
    return {sample.labels["model"] for sample in families(server)[family].samples}


def statistics(server, model):
    return ask(server.http, f"/v2/models/{model}/stats").json["model_stats"][0]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """All but "stream" have answered the same request three times."""
    models = {"plain": mirror(), "cached": CACHED, "custom": with_buckets("[1e7, 0.5, 0.5, inf]")}
    settings = ["histogram_latencies=true", "summary_latencies=true", "summary_quantiles=0.5:0.05,0.75:0.01"]
    flags = [f"--metrics-config={setting}" for setting in settings]
    with (
        serve(
            tmp_path_factory.mktemp("metrics"), models | {"stream": scripted(DECOUPLED)}, CACHE, *flags
        ) as running,
        Client(running) as client,
    ):
        assert {client.infer(model, [1]).status for model in [*models] * 3} == {"OK"}
        yield running


@pytest.mark.parametrize("phase", ["request", *PHASES])
def test_a_summary_has_the_chosen_quantiles_of_what_its_counter_sums(server, phase):
    name = f"nv_inference_{phase}_summary_us"
    total = metric(server, f"nv_inference_{phase}_duration_us", model="plain")
    assert metric(server, f"{name}_count", model="plain") == 3
    assert metric(server, f"{name}_sum", model="plain") == pytest.approx(total, abs=1)
    assert {sample.labels.get("quantile") for sample in families(server)[name].samples} == {
        None,
        "0.5",
        "0.75",
    }
    low, high = (metric(server, name, model="plain", quantile=quantile) for quantile in ("0.5", "0.75"))
    assert 0 <= low <= high <= (total + 1) * 1.01


def test_cache_hits_are_successes_but_no_work(server):
    names = [
        "inference_request_success",
        "inference_count",
        "cache_num_hits_per_model",
        "cache_num_misses_per_model",
    ]
    assert [metric(server, f"nv_{name}", model="cached") for name in names] == [3, 1, 2, 1]
    tallies = statistics(server, "cached")["inference_stats"]
    names = ["success", "queue", "compute_infer", "cache_hit", "cache_miss"]
    assert [tallies[name]["count"] for name in names] == [3, 3, 1, 2, 1]
    for kind in ("hit", "miss"):
        tally = tallies[f"cache_{kind}"]
        assert metric(server, f"nv_cache_{kind}_duration_per_model") == tally["ns"] // 1000
        assert metric(server, f"nv_cache_{kind}_summary_per_model_count") == tally["count"]
    with tritonclient.grpc.InferenceServerClient(server.grpc) as client:
        over_grpc = client.get_inference_statistics("cached").model_stats[0].inference_stats
    assert (over_grpc.cache_hit.ns, over_grpc.cache_miss.ns) == (
        tallies["cache_hit"]["ns"],
        tallies["cache_miss"]["ns"],
    )


def test_only_a_model_that_caches_has_cache_series_and_it_has_no_request_summary(server):
    assert models_in(server, "nv_cache_num_hits_per_model") == {"cached"}
    assert models_in(server, "nv_inference_request_summary_us") == {"plain", "custom", "stream"}


@pytest.mark.parametrize(
    ("model", "bounds"),
    [("plain", [100, 500, 2000, 5000]), ("cached", [100, 500, 2000, 5000]), ("custom", [0.5, 1e7])],
)
def test_the_first_response_histogram_has_its_models_buckets(server, model, bounds):
    counts = buckets(server, FIRST_RESPONSE, model=model)
    assert list(counts) == [*bounds, math.inf]
    assert counts[math.inf] == metric(server, f"{FIRST_RESPONSE}_count", model=model) == 3


def test_a_stream_of_responses_has_one_first(server, stub):
    assert len(list(stub.ModelStreamInfer(iter([request("stream", [1], parameters={"repeat": 4})])))) == 4
    assert metric(server, f"{FIRST_RESPONSE}_count", model="stream") == 1


def test_without_latencies_only_the_plain_counts_remain(tmp_path):
    with serve(tmp_path, {"cached": CACHED}, CACHE, "--metrics-config=counter_latencies=false") as server:
        with Client(server) as client:
            client.infer("cached", [1])
        assert metric(server, "nv_inference_request_success") == 1
        optional = ("duration_us", "cache", "summary", "first_response", "traces")
        assert [name for name in families(server) if any(part in name for part in optional)] == []


def test_metrics_outlast_a_reload_but_not_an_unload_and_statistics_outlast_neither(tmp_path):
    flags = ["--model-control-mode=explicit", "--load-model=m", "--metrics-config=histogram_latencies=true"]
    with (
        serve(tmp_path, {"m": mirror()}, *flags) as server,
        Client(server) as client,
        tritonclient.grpc.InferenceServerClient(server.grpc) as control,
    ):
        client.infer("m", [1])
        write_model(tmp_path, "m", with_buckets("[7]"))
        control.load_model("m")
        restarted = statistics(server, "m")
        assert (restarted["inference_count"], restarted["last_inference"], restarted["batch_stats"]) == (
            0,
            0,
            [],
        )
        client.infer("m", [1])
        assert statistics(server, "m")["inference_stats"]["success"]["count"] == 1
        assert metric(server, "nv_inference_request_success") == 2
        assert list(buckets(server, FIRST_RESPONSE)) == [7, math.inf]

        control.unload_model("m")
        wait_until(lambda: b'model="m"' not in ask(server.metrics, "/metrics").body, "the series to go")
        control.load_model("m")
        assert metric(server, "nv_inference_request_success") == 0


def test_models_of_one_name_are_told_apart_by_namespace(tmp_path):
    write_model(tmp_path / "other", "m", mirror())
    flags = ["--model-namespacing=true", f"--model-repository={tmp_path / 'other' / 'models'}"]
    with serve(tmp_path, {"m": mirror()}, *flags) as server:
        samples = families(server)["nv_inference_count"].samples
    assert {sample.labels["namespace"] for sample in samples} == {
        f"{tmp_path}/models",
        f"{tmp_path}/other/models",
    }
