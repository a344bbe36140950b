"""Classifies the same points with each model, and shows how many of them reach the large one."""

import argparse

import tritonclient.http as triton
from make_models import sample

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--url", default="localhost:8000")
client = triton.InferenceServerClient(parser.parse_args().url)


def rows_seen_by_large() -> int:
    return int(client.get_inference_statistics("large")["model_stats"][0]["inference_count"])


points, truth = sample(1000, seed=2)
request = [triton.InferInput("POINT", points.shape, "FP32").set_data_from_numpy(points)]
right = {}
for model in ("small", "large", "cascade"):
    before = rows_seen_by_large()
    right[model] = (client.infer(model, request).as_numpy("LABEL")[:, 0] == truth).sum()
    print(f"{model:8} {right[model]:4} right, {rows_seen_by_large() - before:4} through the large model")

if right["cascade"] < right["large"]:
    raise SystemExit("the cascade should be as good as the large model")
