"""Speech and video clips, beside a Dataset on the same libraries in a DataLoader."""

import json
import random
import shutil
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
import soundfile
import torch
from av.video.reformatter import VideoReformatter
from torch.nn.utils.rnn import pad_sequence
from torchvision.transforms import v2

from benchmarks.harness import OURS, Bench, Opener, Result, require_same, steady_race
from benchmarks.peers import torch_loader

RATE, SPEECH_BATCH = 16_000, 32
FRAMES, STRIDE, CLIP_BATCH = 16, 4, 4
_FRAME_RATE, _DISTINCT_VIDEOS = 30, 4
# Mean levels of 255 that the peer's pixels may differ by.
_TOLERANCE = 0.5


def _write_speech(folder: Path, count: int, suffix: str) -> None:
    """Of 2 to 14 s. It is filtered noise, which FLAC shrinks to about half, as it does speech."""
    rng = np.random.default_rng(0)
    noise = np.convolve(rng.standard_normal(60 * RATE), np.hanning(12), "same")
    samples = (600 * noise + 20 * rng.standard_normal(len(noise))).astype(np.int16)
    with open(folder / "train.json", "w") as manifest:
        for number in range(count):
            start, length = rng.integers(40 * RATE), rng.integers(2 * RATE, 14 * RATE)
            soundfile.write(folder / f"{number}{suffix}", samples[start : start + length], RATE)
            row = {"audio_filepath": f"{number}{suffix}", "text": f"utterance {number}"}
            print(json.dumps(row), file=manifest)


class Speech:
    def __init__(self, folder: Path, dtype: str) -> None:
        self.dtype = dtype
        rows = list(map(json.loads, (folder / "train.json").read_text().splitlines()))
        self.rows = [(str(folder / row["audio_filepath"]), row["text"]) for row in rows]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, str]:
        path, text = self.rows[index]
        samples, _ = soundfile.read(path, dtype=self.dtype)
        return torch.from_numpy(samples), text


def _padded(items: list[tuple[torch.Tensor, str]]) -> dict[str, Any]:
    """With lengths, which cost less than the mask that Pipelines makes."""
    sounds, texts = zip(*items, strict=True)
    lengths = torch.tensor(list(map(len, sounds)))
    return {"audio": pad_sequence(sounds, True), "lengths": lengths, "text": list(texts)}


def _padded_by_hand(items: list[tuple[torch.Tensor, str]]) -> dict[str, Any]:
    """Turns int16 into floats straight in the batch, as Pipelines does."""
    sounds, texts = zip(*items, strict=True)
    lengths = list(map(len, sounds))
    if torch.utils.data.get_worker_info():  # straight into shared memory, as default_collate does
        storage = torch.UntypedStorage._new_shared(4 * len(sounds) * max(lengths))
        audio = torch.empty(0).set_(storage).view(len(sounds), -1)
    else:
        audio = torch.empty(len(sounds), max(lengths))
    for row, sound in zip(audio.numpy(), sounds, strict=True):
        row[: len(sound)] = sound.numpy()
        row[: len(sound)] *= np.float32(2**-15)
        row[len(sound) :].view(np.uint8).fill(0)
    return {"audio": audio, "lengths": torch.tensor(lengths), "text": list(texts)}


def _speech_race(job: str, suffix: str, bench: Bench) -> Result:
    count = bench.count(2048, 8)
    folder = bench.folder(f"speech{suffix}", partial(_write_speech, count=count, suffix=suffix))
    ours = (
        "source=jsonl",
        f"source.path={folder}/train.json",
        "decode.audio.from=audio_filepath",
        "transforms=pad",
        f"loader.batch_size={SPEECH_BATCH}",
        "loader.shuffle=true",
    )
    peer = partial(torch_loader, Speech(folder, "float32"), SPEECH_BATCH, collate=_padded)
    tuned = partial(torch_loader, Speech(folder, "int16"), SPEECH_BATCH, collate=_padded_by_hand)
    openers: dict[str, dict[str, Opener]] = {
        OURS: {"": partial(bench.loader, *ours)},
        "DataLoader": {f"{n} workers": partial(peer, n) for n in (0, 2, 4)},
        "DataLoader, hand-tuned": {f"{n} workers": partial(tuned, n) for n in (0, 2, 4)},
    }
    delivered = {}
    for name, settings in openers.items():
        with next(iter(settings.values()))() as loader:
            delivered[name] = sorted(
                (text, sound.double().abs().sum().item())
                for batch in loader
                for text, sound in zip(batch["text"], batch["audio"], strict=True)
            )
    require_same(job, delivered)
    return steady_race(job, openers, lambda batch: len(batch["text"]), folder, bench)


def run_wav(bench: Bench) -> list[Result]:
    return [_speech_race("Speech, WAV", ".wav", bench)]


def run_flac(bench: Bench) -> list[Result]:
    return [_speech_race("Speech, FLAC", ".flac", bench)]


def _write_videos(folder: Path, count: int, frames: int) -> None:
    """H.264 of 340 x 256 with B-frames and a key frame every 2 s, panning over a texture.

    Each has a class folder of its own, so that its label identifies it.
    """
    rng = np.random.default_rng(0)
    for number in range(count):
        path = folder / f"train/{number}/video.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        if number >= _DISTINCT_VIDEOS:
            shutil.copy(folder / f"train/{number % _DISTINCT_VIDEOS}/video.mp4", path)
            continue
        coarse = torch.from_numpy(rng.integers(0, 256, (3, 64, 160), np.uint8))
        scene = v2.functional.resize(coarse, [512, 1280]).permute(1, 2, 0).numpy()
        with av.open(path, "w") as container:
            options = {"preset": "veryfast", "g": str(2 * _FRAME_RATE)}
            stream = container.add_stream("libx264", _FRAME_RATE, options, width=340, height=256)
            for at in range(frames):
                top, left = int(128 + 100 * np.sin(at / 40)), 3 * at
                pixels = np.ascontiguousarray(scene[top : top + 256, left : left + 340])
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            container.mux(stream.encode())


class Clips:
    """Trusts the header's count and rate, seeks, and converts only the frames that it keeps."""

    def __init__(self, paths: list[str], centred: bool) -> None:
        crop = v2.CenterCrop(224) if centred else v2.RandomCrop(224)
        self.paths, self.centred = paths, centred
        self.transform = v2.Compose([v2.Resize(256), crop, v2.ToDtype(torch.float32, scale=True)])

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> dict[str, Any]:
        frames, converter = [], VideoReformatter()
        with av.open(self.paths[index]) as container:
            stream = container.streams.video[0]
            stream.thread_count = 1
            spare = stream.frames - (FRAMES - 1) * STRIDE - 1
            start = spare // 2 if self.centred else random.randint(0, spare)
            ticks = int(1 / (stream.average_rate * stream.time_base))
            container.seek(start * ticks, stream=stream)
            for frame in container.decode(stream):
                if frame.pts >= (start + len(frames) * STRIDE) * ticks:
                    frames.append(converter.reformat(frame, format="rgb24", threads=1).to_ndarray())
                if len(frames) == FRAMES:
                    break
        clip = torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)
        return {"video": self.transform(clip), "label": index}


def _clip_openers(bench: Bench, folder: Path, count: int, centred: bool) -> dict[str, Any]:
    dataset = Clips([str(folder / f"train/{n}/video.mp4") for n in range(count)], centred)
    ours = (
        "dataset=video_folders",
        f"source.root={folder}",
        "source.fields.video=train",
        f"split={'test' if centred else 'train'}",
        f"loader.batch_size={CLIP_BATCH}",
    )
    peer = partial(torch_loader, dataset, CLIP_BATCH)
    return {
        OURS: {"": partial(bench.loader, *ours)},
        "DataLoader": {f"{n} workers": partial(peer, n) for n in (2, 4)},
    }


def run_clips(bench: Bench) -> list[Result]:
    job, count, frames = "Video clips, H.264", bench.count(256, 2), bench.count(300, 64)
    folder = bench.folder("videos", partial(_write_videos, count=count, frames=frames))
    labels, firsts = {}, {}
    for name, settings in _clip_openers(bench, folder, count, centred=True).items():
        labels[name] = []
        with next(iter(settings.values()))() as loader:
            for batch in loader:
                labels[name] += (numbers := batch["label"].tolist())
                if 0 in numbers:
                    firsts[name] = batch["video"][numbers.index(0)].clone()
    require_same(job, {name: sorted(each) for name, each in labels.items()})
    if (levels := (firsts[OURS] - firsts["DataLoader"]).abs().mean().item() * 255) > _TOLERANCE:
        sys.exit(f"{job}: the pixels of DataLoader and {OURS} differ by {levels:.2f} levels.")
    openers = _clip_openers(bench, folder, count, centred=False)
    longer = replace(bench, seconds=2 * bench.seconds)
    return [steady_race(job, openers, lambda batch: len(batch["label"]), folder, longer)]
