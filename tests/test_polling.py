"""Poll mode, with files that arrive in the ways that people really copy them."""

import itertools
import shutil
from contextlib import contextmanager

import pytest
from support.control import POLL, Admin, adder, chain, onnx_config, put, wait_for_log
from support.program import run
from support.scripted import mirror, pair, scripted, serve
from support.server import wait_until


class Polled(Admin):
    def __init__(self, server, folder):
        super().__init__(server)
        self.folder = folder
        self._serials = itertools.count()

    def deploy(self, name, files):
        """Adds a whole model at once."""
        put(self.folder / ".staging", files).rename(self.folder / name)
        return self.folder / name

    def wait_for(self, name, amount):
        wait_until(lambda: self.added_by(name) == amount, f"{name} to add {amount}")

    def let_polls_pass(self):
        """Returns once all that was there before has been acted on, if it is going to be."""
        for name in (f"marker{next(self._serials)}" for _ in range(2)):
            self.deploy(name, {"config.pbtxt": mirror(), "1": None})
            self.wait_for(name, 0)

    def loads(self, name):
        return self.server.log.count(f"loading: {name}:")


@contextmanager
def polled(folder, files):
    repository = put(folder / "models", files)
    with serve(folder, {}, *POLL) as server, Polled(server, repository) as admin:
        yield admin


@pytest.fixture
def poll(tmp_path):
    """A server whose model "m" adds 1."""
    with polled(tmp_path, {"m/config.pbtxt": onnx_config(), "m/1/model.onnx": adder(1)}) as admin:
        yield admin


def test_models_and_versions_come_and_go(poll):
    put(poll.folder, {"m/2/model.onnx": adder(2), "new/1/model.onnx": adder(7)})
    poll.wait_for("m", 2)
    poll.wait_for("new", 7)

    shutil.rmtree(poll.folder / "m" / "2")
    shutil.rmtree(poll.folder / "new")
    poll.wait_for("m", 1)
    wait_for_log(poll.server, "successfully unloaded 'new'")
    poll.settle()
    assert (poll.states("m"), poll.states("new"), poll.is_ready()) == ({1: "READY", 2: "unloaded"}, {}, True)


def test_what_editors_and_python_leave_behind_is_no_change(poll):
    folder = put(poll.folder / "m", {".config.pbtxt.swp": "", "1/__pycache__/model.pyc": "", ".git/HEAD": ""})
    (folder / "config.pbtxt").touch()
    poll.let_polls_pass()
    assert poll.loads("m") == 1


def test_a_broken_update_is_tried_once_and_its_repair_goes_live(poll):
    poll.deploy("m/2", {"model.onnx": adder(2)[:40]})
    wait_for_log(poll.server, "failed to load 'm' version 2")
    poll.let_polls_pass()
    assert (poll.loads("m"), poll.server.log.count("failed to load 'm'")) == (2, 1)
    assert (poll.added_by("m"), poll.is_ready()) == (1, True)

    put(poll.folder, {"m/2/model.onnx": adder(2)})
    poll.wait_for("m", 2)


@pytest.mark.parametrize("repair", ["rewrite", "remove"])
def test_the_server_is_ready_again_once_a_broken_model_is_dealt_with(poll, repair):
    folder = poll.deploy("bad", {"1/model.onnx": "junk"})
    wait_until(lambda: poll.states("bad") == {1: "failed"}, "the failure")
    assert not poll.is_ready()
    if repair == "rewrite":
        put(folder, {"1/model.onnx": adder(3)})
    else:
        shutil.rmtree(folder)
    wait_until(poll.is_ready, "readiness")


def test_a_copy_that_stalls_is_not_loaded_even_if_its_first_part_would_load(poll):
    with (poll.folder / "m" / "1" / "model.onnx").open("wb", buffering=0) as copy:
        copy.write(adder(2))
        wait_for_log(poll.server, "is still open for writing")
        poll.let_polls_pass()
        assert (poll.added_by("m"), poll.loads("m")) == (1, 1)
        assert poll.server.log.count("is still open for writing") == 1
        copy.write(b"\x32\x04rest")  # The model's `doc_string`.
    poll.wait_for("m", 2)


def test_an_rsync_is_waited_for_until_its_last_file(poll):
    folder = put(poll.folder / "m" / "1", {".vocabulary.txt.a1B2c3": "half"})
    put(folder, {"model.onnx": adder(2)})
    wait_for_log(poll.server, "looks like an unfinished copy")
    poll.let_polls_pass()
    assert poll.added_by("m") == 1
    (folder / ".vocabulary.txt.a1B2c3").rename(folder / "vocabulary.txt")
    poll.wait_for("m", 2)


def test_a_load_whose_files_change_meanwhile_is_thrown_away(poll, tmp_path):
    gate = tmp_path / "gate"
    folder = poll.deploy("slow", {"config.pbtxt": scripted(load_gate=gate), "1/weights": "half"})
    wait_for_log(poll.server, "loading: slow")
    put(folder, {"1/weights": "the whole"})
    gate.touch()
    poll.wait_for("slow", 0)
    assert "changed while it was loading" in poll.server.log
    assert (poll.loads("slow"), poll.server.log.count("successfully loaded 'slow'")) == (2, 1)


def test_a_kubernetes_volume_is_followed_through_its_links(tmp_path):
    volume = tmp_path / "models"

    def publish(amount):
        put(volume / f"..release{amount}", {"m/1/model.onnx": adder(amount)})
        (volume / "..data_tmp").symlink_to(f"..release{amount}")
        (volume / "..data_tmp").rename(volume / "..data")
        shutil.rmtree(volume / f"..release{amount - 1}", ignore_errors=True)

    publish(1)
    (volume / "m").symlink_to("..data/m")
    with polled(tmp_path, {}) as poll:
        publish(2)
        poll.wait_for("m", 2)
        assert [row["name"] for row in poll.index()] == ["m"]


def test_a_repository_that_is_away_for_a_while_changes_nothing(poll, tmp_path):
    poll.folder.rename(tmp_path / "away")
    wait_for_log(poll.server, "until the repositories can be read")
    assert (poll.added_by("m"), poll.is_ready()) == (1, True)
    (tmp_path / "away").rename(poll.folder)
    poll.let_polls_pass()
    assert (poll.loads("m"), poll.server.log.count("until the repositories can be read")) == (1, 1)


def test_an_ensemble_waits_for_its_step_and_goes_and_returns_with_it(poll):
    poll.deploy("e", {"config.pbtxt": chain("m", "late"), "1": None})
    wait_for_log(poll.server, "depends on 'late'")
    for amount in (10, 20):
        step = poll.deploy("late", {"1/model.onnx": adder(amount)})
        poll.wait_for("e", 1 + amount)
        step.rename(poll.folder / f".gone{amount}")
        wait_until(lambda: poll.states("e") == {1: "unloaded"}, "the ensemble to go")
    poll.settle()
    assert poll.is_ready()


@pytest.mark.parametrize("remedy", ["edit", "remove"])
def test_a_step_that_was_held_back_goes_live_once_its_ensemble_lets_it(poll, remedy):
    ensemble = poll.deploy("e", {"config.pbtxt": chain("m", version=1), "1": None})
    poll.wait_for("e", 1)
    poll.deploy("m/2", {"model.onnx": adder(2)})
    wait_for_log(poll.server, "held back")
    assert poll.added_by("m") == 1
    if remedy == "edit":
        put(ensemble, {"config.pbtxt": chain("m", version=2)})
    else:
        shutil.rmtree(ensemble)
    poll.wait_for("m", 2)


@pytest.mark.parametrize("release", [b"junk", adder(2)], ids=["broken", "held back"])
def test_a_step_that_could_not_go_live_does_not_hold_back_the_next_release_of_another(poll, release):
    poll.deploy("other", {"1/model.onnx": adder(10)})
    poll.deploy("pinned", {"config.pbtxt": chain("m", version=1), "1": None})
    poll.deploy("e", {"config.pbtxt": chain("m", "other"), "1": None})
    poll.wait_for("e", 11)
    poll.deploy("m/2", {"model.onnx": release})
    wait_until(lambda: poll.states("m").get(2) == "failed", "the failure")
    poll.deploy("other/2", {"model.onnx": adder(20)})
    poll.wait_for("e", 21)


@pytest.mark.parametrize("order", list(itertools.permutations(["step", "inner", "outer"])), ids="-".join)
def test_a_change_of_interface_goes_live_with_its_last_part(tmp_path, order):
    def configs(dims):
        above = {"inner": chain("step").replace("[1]", dims), "outer": chain("inner").replace("[1]", dims)}
        return above | {"step": mirror(tensors=pair(dims=dims))}

    files = {f"{name}/config.pbtxt": config for name, config in configs("[1]").items()}
    with polled(tmp_path, files | {f"{name}/1": None for name in order}) as poll:
        for name in order:
            assert poll.infer("outer", [3])["OUT0"] == [3]
            put(poll.folder / name, {"config.pbtxt": configs("[2]")[name]})
            poll.let_polls_pass()
        assert (poll.infer("outer", [3, 4])["OUT0"], poll.is_ready()) == ([3, 4], True)


def test_a_file_that_is_being_written_does_not_load_at_the_start_either(tmp_path):
    with (put(tmp_path, {"m/1": None}) / "m" / "1" / "model.onnx").open("wb", buffering=0) as copy:
        copy.write(adder(1))
        ended = run(f"--model-repository={tmp_path}", *POLL)
    assert (ended.returncode, "is still open for writing" in ended.stderr) == (1, True)
