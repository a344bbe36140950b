"""The ways a model is configured for a server, as the text of `config.pbtxt`."""

from dataclasses import dataclass

from benchmarks.workloads import Workload

_TYPES = {"tensor(float)": "TYPE_FP32", "tensor(int64)": "TYPE_INT64", "tensor(int32)": "TYPE_INT32"}


@dataclass(frozen=True)
class Configuration:
    name: str
    text: str = ""  # Empty for no file at all.


DEFAULT = Configuration("default")


def single_threaded(workload: Workload, instances: int, max_batch_size: int = 0) -> Configuration:
    # With the tensors spelled out, Triton neither adds a batcher nor loads the model once more to read them.
    lines = [
        'backend: "onnxruntime"',
        f"max_batch_size: {max_batch_size}",
        f"instance_group {{ kind: KIND_CPU count: {instances} }}",
        'parameters { key: "intra_op_thread_count" value { string_value: "1" } }',
    ]
    for field, tensors in (("input", workload.inputs), ("output", workload.outputs)):
        for tensor in tensors:
            shape = tensor.shape[1:] if max_batch_size else tensor.shape
            dims = [size if isinstance(size, int) else -1 for size in shape]
            lines.append(f'{field} {{ name: "{tensor.name}" data_type: {_TYPES[tensor.type]} dims: {dims} }}')
    name = f"{instances} x 1 thread"
    if max_batch_size:
        lines.append("dynamic_batching {}")
        name += ", batched"
    return Configuration(name, "\n".join(lines))


def triton_candidates(workload: Workload, cores: int, in_flight: int) -> list[Configuration]:
    """Triton's best for a job is the best of these."""
    candidates = [
        DEFAULT,
        single_threaded(workload, cores),
        single_threaded(workload, cores, max_batch_size=in_flight),
        single_threaded(workload, 8),
    ]
    return list(dict.fromkeys(candidates))  # On 8 cores, two are the same.
