"""Transcribes an audio file with a served speech model, through Triton's own gRPC client."""

import argparse
import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr
import tritonclient.grpc as triton
from numpy.typing import NDArray

# "The quick brown fox jumps over the lazy dog", synthesised by Piper 1.8 and resampled to 16 kHz. The voice,
# en_US-ljspeech-medium, was trained on the public-domain LJ Speech recordings.
SAMPLE_CLIP = Path(__file__).with_name("sample.flac")
FORMATS = "WAV, FLAC, MP3 or Ogg"
LONGEST_PIECE_SECONDS = 30  # Attention's memory grows with the square of the length.


def read_audio(path: Path, sampling_rate: int) -> NDArray[np.float32]:
    """Mono samples at `sampling_rate`, whatever the file has."""
    # Resolving says why a file is absent, where libsndfile says only "System error".
    channels, file_rate = soundfile.read(path.resolve(strict=True), dtype="float32", always_2d=True)
    samples: NDArray[np.float32] = soxr.resample(channels.mean(axis=1), file_rate, sampling_rate)
    return samples


def cut_at_pauses(samples: NDArray[np.float32], sampling_rate: int) -> Iterator[NDArray[np.float32]]:
    """Ends each piece in the quietest fifth of a second of its second half, so as not to split a word."""
    longest, window = LONGEST_PIECE_SECONDS * sampling_rate, sampling_rate // 5
    while len(samples) > longest:
        starts = range(longest // 2, longest - window, window // 2)
        cut = min(starts, key=lambda start: samples[start : start + window].var()) + window // 2
        yield samples[:cut]
        samples = samples[cut:]
    yield samples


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

    texts = []
    for piece in cut_at_pauses(samples, sampling_rate):
        values = (piece - piece.mean()) / np.sqrt(piece.var() + 1e-7) if normalize else piece
        audio = triton.InferInput("input_values", [1, len(values)], "FP32")
        audio.set_data_from_numpy(values[np.newaxis])
        (logits,) = client.infer(model, [audio]).as_numpy("logits")

        # CTC decoding: each frame's best token, with runs merged and blanks dropped.
        tokens = [token for token, _ in itertools.groupby(logits.argmax(axis=1)) if token != blank_id]
        texts.append("".join(vocabulary[token] for token in tokens).strip())
    return " ".join(filter(None, texts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "audio_file", type=Path, nargs="?", default=SAMPLE_CLIP, help=f"{FORMATS} (default: a sample)"
    )
    parser.add_argument("--url", default="localhost:8001", help="the gRPC address (default: %(default)s)")
    parser.add_argument("--model", default="wav2vec2-base-960h", help="(default: %(default)s)")
    arguments = parser.parse_args()
    try:
        with triton.InferenceServerClient(arguments.url) as client:
            print(transcribe(client, arguments.model, arguments.audio_file))
    except soundfile.LibsndfileError as error:
        sys.exit(
            f"cannot read {arguments.audio_file} as audio: {error.error_string} Give {FORMATS}; "
            "convert others, such as M4A and WebM, with `ffmpeg -i FILE audio.wav`"
        )
    except triton.InferenceServerException as error:
        sys.exit(f"the request to {arguments.url} failed: {error.message()}")
    except (OSError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
