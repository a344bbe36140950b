"""Real models from the Hub: pulled, served with the pulled config, and held to PyTorch's answers."""

import importlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
import soxr
import tritonclient.grpc as triton
from support.exporter import read_cases, run_with_pytorch
from support.server import BUILD, PROGRAM, ROOT, SHARED, Server, needs_shared
from tritonclient.utils import np_to_triton_dtype

MODELS = {
    "speech": "facebook/wav2vec2-base-960h",
    "image": "microsoft/resnet-50",
    "text": "sentence-transformers/all-MiniLM-L6-v2",
}
REPOSITORY = BUILD / "models"
DATA = SHARED / "data"
SAMPLE_CLIP = ROOT / "examples" / "sample.flac"
SAMPLE_TEXT = "THE QUICK BROWN FOX JUMPS OVER THE LAZY DOG"
CLIENTS = 8

pytestmark = pytest.mark.timeout(900)  # The first test downloads 560 MB.


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    for model_id in MODELS.values():
        subprocess.run([PROGRAM, "pull", model_id, "--model-repository", REPOSITORY], check=True)
    with Server(tmp_path_factory.mktemp("server"), "--model-repository", REPOSITORY) as running:
        yield running


def pytorch_cases(folder, kind, inputs):
    run_with_pytorch("hub_model.py", kind, MODELS[kind], folder / "cases.npy", *inputs)
    return read_cases(folder / "cases.npy")


def ask(server, kind, cases, output, class_count=0):
    """The served output for each case, from several clients at once."""

    def infer(case):
        inputs = [
            triton.InferInput(name, value.shape, np_to_triton_dtype(value.dtype)).set_data_from_numpy(value)
            for name, value in case[0].items()
        ]
        wanted = [triton.InferRequestedOutput(output, class_count)]
        with triton.InferenceServerClient(server.grpc) as client:
            return client.infer(MODELS[kind].split("/")[1], inputs, outputs=wanted).as_numpy(output)

    with ThreadPoolExecutor(CLIENTS) as clients:
        return list(clients.map(infer, cases))


def assert_outputs_match(server, kind, cases, output):
    for served, (_, expected, _) in zip(ask(server, kind, cases, output), cases, strict=True):
        np.testing.assert_allclose(served, expected, atol=1e-3, strict=True)


def run_example(server, *arguments):
    command = [sys.executable, ROOT / "examples" / "transcribe.py", "--url", server.grpc, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module("transcribe")


@needs_shared
def test_eight_clients_get_pytorchs_transcripts(server, example, tmp_path):
    clips = sorted((DATA / "speech").glob("*.flac"))
    assert len(clips) == 60
    decoded = [tmp_path / f"{clip.stem}.npy" for clip in clips]
    for clip, path in zip(clips, decoded, strict=True):
        np.save(path, soundfile.read(clip, dtype="float32")[0])
    expected = [text for _, _, text in pytorch_cases(tmp_path, "speech", decoded)]

    def transcript(clip):
        with triton.InferenceServerClient(server.grpc) as client:
            return example.transcribe(client, "wav2vec2-base-960h", clip)

    with ThreadPoolExecutor(CLIENTS) as clients:
        assert list(clients.map(transcript, clips)) == expected


def test_resnet_matches_pytorch_and_names_its_classes(server, tmp_path):
    noise = tmp_path / "noise.ppm"
    noise.write_bytes(b"P6 12 9 255\n" + np.random.default_rng(1).bytes(12 * 9 * 3))
    cases = pytorch_cases(tmp_path, "image", [noise, *sorted(DATA.glob("images/*.jpg"))])
    assert_outputs_match(server, "image", cases, "logits")
    classes = ask(server, "image", cases, "logits", class_count=1)
    assert [best.item().decode().split(":", 2)[2] for best in classes] == [label for _, _, label in cases]


def test_minilm_matches_pytorch_on_single_texts_and_padded_batches(server, tmp_path):
    texts = ["", "Where is Despina?", "It is a small moon of Neptune.", "Voyager 2 found it in 1989. " * 99]
    if DATA.is_dir():
        texts += (DATA / "text" / "texts.txt").read_text().splitlines()[:200]
    batches = ["\n".join(texts[start : start + 4]) for start in range(0, min(len(texts), 40), 4)]
    assert_outputs_match(
        server, "text", pytorch_cases(tmp_path, "text", texts + batches), "last_hidden_state"
    )


def test_the_example_transcribes_its_sample(server):
    result = run_example(server)
    assert result.stdout == f"{SAMPLE_TEXT}\n", result.stderr


def test_the_example_takes_stereo_at_another_rate(server, tmp_path):
    speech = soxr.resample(*soundfile.read(SAMPLE_CLIP), 44_100)
    soundfile.write(tmp_path / "right.wav", np.stack([np.zeros_like(speech), speech], axis=1), 44_100)
    result = run_example(server, tmp_path / "right.wav")
    assert result.stdout == f"{SAMPLE_TEXT}\n", result.stderr


@needs_shared
@pytest.mark.parametrize("pattern", ["mp3-*", "ogg-*", "wav-*"])
def test_the_example_reads_the_formats_that_it_names(example, pattern):
    paths = list((DATA / "formats").glob(pattern))
    assert paths
    for path in paths:
        assert len(example.read_audio(path, 16_000)) > 0, path


@needs_shared
@pytest.mark.parametrize("name", ["m4a-aac-mono-8k.m4a", "webm-opus-mono-48k.webm"])
def test_the_example_says_how_to_convert_other_formats(server, name):
    result = run_example(server, DATA / "formats" / name)
    assert result.returncode == 1
    assert "WAV, FLAC, MP3 or Ogg" in result.stderr
    assert "ffmpeg -i" in result.stderr


@pytest.mark.parametrize("length", [30_000, 30_001, 200_000])
@pytest.mark.parametrize("fading", [False, True])
def test_the_examples_pieces_are_bounded_and_lose_no_sample(example, length, fading):
    samples = np.random.default_rng(length).normal(size=length) * np.linspace(1, not fading, length) ** 20
    pieces = list(example.cut_at_pauses(samples, sampling_rate=1_000))
    assert all(100 <= len(piece) <= 30_000 for piece in pieces)
    np.testing.assert_array_equal(np.concatenate(pieces), samples)


def test_the_example_cuts_in_a_pause(example):
    samples = np.random.default_rng(0).normal(size=40_000)
    samples[22_000:22_300] *= 0.01
    first, _ = example.cut_at_pauses(samples, sampling_rate=1_000)
    assert 22_000 < len(first) < 22_300


def test_the_example_sends_a_long_recording_in_pieces_and_splits_no_word(server, tmp_path):
    speech, rate = soundfile.read(SAMPLE_CLIP)
    sentence = np.pad(speech, (0, rate // 2))
    repeats = 35 * rate // len(sentence)
    soundfile.write(tmp_path / "long.wav", np.tile(sentence, repeats), rate)

    def requests():
        with triton.InferenceServerClient(server.grpc) as client:
            return client.get_inference_statistics("wav2vec2-base-960h").model_stats[0].inference_count

    before = requests()
    result = run_example(server, tmp_path / "long.wav")
    # Initials, because the model's spelling varies with what surrounds a word.
    initials = [word[0] for word in SAMPLE_TEXT.split()] * repeats
    assert [word[0] for word in result.stdout.split()] == initials, result.stderr
    assert requests() == before + 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.wav"], "No such file"),
        ([__file__], "as audio"),
        (["--model", "absent"], "absent"),
        (["--model", "resnet-50"], "not a pulled speech model"),
    ],
)
def test_the_example_explains_a_mistake_in_one_line(server, arguments, cause):
    result = run_example(server, *arguments)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert cause in line
