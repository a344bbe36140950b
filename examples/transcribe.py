"""Transcribes an audio file with a served speech model, through Triton's own gRPC client."""

import argparse
import itertools
import json
import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr
import tritonclient.grpc as triton
from numpy.typing import NDArray

# "The quick brown fox jumps over the lazy dog", synthesised by Piper 1.8 and resampled to 16 kHz. The voice,
# en_US-ljspeech-medium, was trained on the public-domain LJ Speech recordings.
SAMPLE_CLIP = Path(__file__).with_name("sample.flac")


def read_audio(path: Path, sampling_rate: int) -> NDArray[np.float32]:
    """Mono samples at `sampling_rate`, whatever the file has."""
    with path.open("rb") as file:
        channels, file_rate = soundfile.read(file, dtype="float32", always_2d=True)
    samples: NDArray[np.float32] = soxr.resample(channels.mean(axis=1), file_rate, sampling_rate)
    return samples


def transcribe(client: triton.InferenceServerClient, model: str, path: Path) -> str:
    # `despina pull` leaves what a client needs in the model's config.
    parameters = client.get_model_config(model).config.parameters
    keys = ("vocabulary", "blank_id", "sampling_rate", "normalize")
    if missing := [key for key in keys if key not in parameters]:
        raise ValueError(f"{model!r} is not a pulled speech model: its config lacks {', '.join(missing)}")
    vocabulary, blank_id, sampling_rate, normalize = (json.loads(parameters[k].string_value) for k in keys)

    samples = read_audio(path, sampling_rate)
    if len(samples) < sampling_rate / 10:
        raise ValueError(f"{path} holds less than a tenth of a second of audio")
    if normalize:
        samples = (samples - samples.mean()) / np.sqrt(samples.var() + 1e-7)

    audio = triton.InferInput("input_values", [1, len(samples)], "FP32")
    audio.set_data_from_numpy(samples[np.newaxis])
    (logits,) = client.infer(model, [audio]).as_numpy("logits")

    # CTC decoding: each frame's best token, with runs merged and blanks dropped.
    tokens = [token for token, _ in itertools.groupby(logits.argmax(axis=1)) if token != blank_id]
    return "".join(vocabulary[token] for token in tokens).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "audio_file",
        type=Path,
        nargs="?",
        default=SAMPLE_CLIP,
        help="WAV, FLAC, Ogg or MP3 (default: a sample)",
    )
    parser.add_argument("--url", default="localhost:8001", help="the gRPC address (default: %(default)s)")
    parser.add_argument("--model", default="wav2vec2-base-960h", help="(default: %(default)s)")
    arguments = parser.parse_args()
    try:
        with triton.InferenceServerClient(arguments.url) as client:
            print(transcribe(client, arguments.model, arguments.audio_file))
    except soundfile.LibsndfileError as error:
        sys.exit(f"cannot read {arguments.audio_file} as audio: {error.error_string}")
    except triton.InferenceServerException as error:
        sys.exit(f"the request to {arguments.url} failed: {error.message()}")
    except (OSError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
