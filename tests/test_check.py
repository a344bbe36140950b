"""`despina check` on lone configs, model folders and repositories."""

import subprocess

import onnx
import pytest
from onnx import TensorProto, helper
from support.control import adder, chain, put
from support.server import PROGRAM, SHARED, needs_shared

CONFIG = """\
max_batch_size: 8
input [
  {
    name: "x"
    data_type: TYPE_FP32
    dims: [ 3 ]
  }
]
output [
  { name: "y", data_type: TYPE_FP32, dims: [ 3 ] }
]
"""

WAYS_TO_SAVE = {
    "as written": lambda text: text,
    "bom": lambda text: b"\xef\xbb\xbf" + text,
    "crlf": lambda text: text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"),
}


def check(path, *arguments, cwd=None):
    return subprocess.run(
        [PROGRAM, "check", path, *arguments], capture_output=True, text=True, timeout=60, cwd=cwd
    )


def assert_passes(path, *arguments, cwd=None):
    result = check(path, *arguments, cwd=cwd)
    assert result.returncode == 0, result.stderr
    return result


def problems(path, *arguments):
    result = check(path, *arguments)
    assert result.returncode == 1, result.stdout + result.stderr
    return result.stderr


def has_line(text, *fragments):
    return any(all(fragment in line for fragment in fragments) for line in text.splitlines())


def write_model(folder, config=None, shape=("batch", 3), version=1):
    """A model folder whose graph copies `x` to `y`."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "copy", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    (folder / str(version)).mkdir(parents=True)
    onnx.save(model, folder / str(version) / "model.onnx")
    if config is not None:
        (folder / "config.pbtxt").write_text(config)
    return folder


@needs_shared
@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_accepts_configs_from_public_projects(tmp_path, way):
    originals = sorted((SHARED / "configs").rglob("*.pbtxt"))
    assert originals
    copy = tmp_path / "config.pbtxt"
    refused = {}
    for original in originals:
        copy.write_bytes(WAYS_TO_SAVE[way](original.read_bytes()))
        if (result := check(copy)).returncode != 0:
            refused[str(original)] = result.stderr
    assert not refused


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_a_problem_names_file_line_values_and_fix(tmp_path, way):
    file = tmp_path / "config.pbtxt"
    text = CONFIG + "dynamic_batching {\n  preferred_batch_size: [ 4, 16 ]\n}\n"
    file.write_bytes(WAYS_TO_SAVE[way](text.encode()))
    assert has_line(problems(file), f"{file}:13: ", "16", "max_batch_size 8", "raise max_batch_size")


def test_a_lone_config_is_not_judged_by_folder_backend_or_devices(tmp_path):
    file = tmp_path / "config.pbtxt"
    file.write_text(CONFIG + 'name: "elsewhere" backend: "fil" instance_group { kind: KIND_GPU }')
    assert_passes(file)


def test_a_utf16_config_is_told_so(tmp_path):
    file = tmp_path / "config.pbtxt"
    file.write_text(CONFIG, encoding="utf-16")
    assert has_line(problems(file), "UTF-16", "save it as UTF-8")


@pytest.mark.parametrize("name", ["absent", "absent.pbtxt"])
def test_a_path_that_does_not_exist_fails(tmp_path, name):
    assert name in problems(tmp_path / name)


def test_a_good_repository_passes_whole_and_in_parts_and_is_left_as_it_was(tmp_path):
    write_model(tmp_path / "written", CONFIG)
    write_model(tmp_path / "completed")
    write_model(tmp_path / "scalar", shape=())
    before = sorted(tmp_path.rglob("*"))

    assert_passes(tmp_path)
    assert_passes(tmp_path / "completed")
    assert_passes(tmp_path / "written" / "1" / "model.onnx")
    assert_passes(".", cwd=tmp_path / "written")
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("dims: [ 3 ]\n", "dims: [ 4 ]\n", 6, ["[-1,4]", "[-1,3]", "make its dims [3]"]),
        ("dims: [ 3 ]\n", "dims: [ -1, 3 ]\n", 6, ["[-1,-1,3]", "leaves out the batch dimension"]),
        ("TYPE_FP32\n", "TYPE_INT64\n", 5, ["configuration expects datatype TYPE_INT64", "TYPE_FP32"]),
        ('"y"', '"Y"', 10, ["no output named 'Y'", "did you mean 'y'?"]),
        ('"x"', "\u201cx\u201d", 4, ["typographic quotes"]),
        ("max_batch_size", "max_batchsize", 1, ["did you mean 'max_batch_size'?"]),
        ("input [", 'name: "other" input [', 2, ["directory name must equal model name", "'m'", "'other'"]),
        ("[ 3 ] }", '[ 3 ] label_filename: "labels.txt" }', 10, ["labels.txt", "No such file"]),
        ("[ 3 ] }", '[ 3 ] label_filename: "../labels.txt" }', 10, ["reaches outside"]),
        ("output [", "instance_group { kind: KIND_GPU } output [", 9, ["KIND_GPU", "--cpu-fallback"]),
        ("output [", "model_repository_agents { agents { name: 'x' } } output [", 9, ["agent 'x'"]),
    ],
)
def test_a_mistake_in_a_model_folder_points_at_its_line(tmp_path, old, new, line, words):
    model = write_model(tmp_path / "m", CONFIG.replace(old, new))
    report = problems(model)
    assert has_line(report, f"{model}/config.pbtxt:{line}: ", *words), report


def test_every_broken_model_of_a_repository_is_reported(tmp_path):
    write_model(tmp_path / "sound", CONFIG)
    write_model(tmp_path / "fixed_batch", CONFIG, shape=(1, 3))
    write_model(tmp_path / "no_version", CONFIG + "version_policy { specific { versions: 2 } }")
    (write_model(tmp_path / "corrupt") / "1" / "model.onnx").write_text("not a graph")
    (write_model(tmp_path / "hollow") / "1" / "model.onnx").unlink()

    report = problems(tmp_path)
    assert has_line(report, "fixed_batch/config.pbtxt:1: ", "max_batch_size is 8", "[1,3]")
    assert has_line(report, "no_version", "at least one version must be available under the version policy")
    assert has_line(report, "corrupt/1/model.onnx")
    assert has_line(report, "Could not determine backend for model 'hollow'")
    assert "sound/" not in report


def test_only_the_versions_that_the_policy_selects_are_checked(tmp_path):
    model = write_model(tmp_path / "m", CONFIG, version=2)
    write_model(model, shape=("batch", 5), version=1)
    assert_passes(model)

    (model / "config.pbtxt").write_text(CONFIG + "version_policy { all { } }")
    assert has_line(problems(model), "config.pbtxt:6: ", "[-1,5]")


def test_gpu_groups_pass_with_the_flag_that_the_problem_names(tmp_path):
    model = write_model(tmp_path / "m", CONFIG + "instance_group { kind: KIND_GPU }")
    assert_passes(model, "--cpu-fallback")


def test_a_setting_that_changes_no_answer_is_only_a_warning(tmp_path):
    model = write_model(tmp_path / "m", CONFIG + "instance_group { host_policy: 'cpu' }")
    assert has_line(assert_passes(model).stderr, "config.pbtxt:12: ", "'host_policy' is not supported")


def test_checksums_are_verified(tmp_path):
    agent = "name: 'checksum' parameters { key: 'MD5:1/model.onnx' value: '0' }"
    model = write_model(tmp_path / "m", CONFIG + f"model_repository_agents {{ agents {{ {agent} }} }}")
    assert has_line(problems(model), "config.pbtxt:12: ", "MD5 checksum of 1/model.onnx is ")


def write_ensemble(folder, *steps, **options):
    return put(folder, {"config.pbtxt": chain(*steps, **options), "1": None})


def test_an_ensemble_finds_its_steps_beside_it_or_in_the_other_repositories(tmp_path):
    put(tmp_path, {"ours/near/1/model.onnx": adder(1), "theirs/far/1/model.onnx": adder(1)})
    ensemble = write_ensemble(tmp_path / "ours" / "e", "near", "far")
    ours, theirs = (f"--model-repository={tmp_path / name}" for name in ("ours", "theirs"))

    assert "depends on 'far' which is not in the repository" in problems(ensemble)
    assert assert_passes(ensemble, theirs).stdout.split() == ["ok", "e"]
    assert_passes(tmp_path / "ours", tmp_path / "theirs")
    assert_passes(ours, theirs)

    put(tmp_path, {"theirs/near/1/model.onnx": adder(2)})
    assert "two or more repositories" in problems(ours, theirs)
    assert_passes(ours, theirs, "--model-namespacing=true")


def test_an_ensemble_is_checked_against_its_steps(tmp_path):
    put(tmp_path, {"step/1/model.onnx": adder(1), "broken/1/model.onnx": "junk"})
    write_model(tmp_path / "other")
    write_ensemble(tmp_path / "y", "x")
    assert "which would have no version 2" in problems(write_ensemble(tmp_path / "pinned", "step", version=2))
    assert "which failed the check: " in problems(write_ensemble(tmp_path / "above", "broken"))
    assert has_line(problems(write_ensemble(tmp_path / "unfit", "other")), "unfit/config.pbtxt:", "IN0")
    assert "x -> y -> x" in problems(write_ensemble(tmp_path / "x", "y"))
