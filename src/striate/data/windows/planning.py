"""The length of the windows of sound and video, their rate, and the hop between them."""

import math
from statistics import median
from typing import NamedTuple

from striate.data.formats.base import Header

LONG_VIDEO = 30  # seconds; no handful of frames could stand for more
_VIDEO_SECONDS = 2  # 16 frames at 8 a second, as most networks for actions take
_ROOM = 1.5  # times the longest clip in training, since new ones may be a little longer


class Footage(NamedTuple):
    """What some videos are like."""

    usual_seconds: float
    longest_clip_seconds: float  # of those that are not long
    frame_rate: float

    @classmethod
    def of(cls, headers: list[Header]) -> "Footage | None":
        videos = [(header.shape[0] / header.rate, header.rate) for header in headers if header.rate]
        if not videos:
            return None
        lengths, rates = zip(*videos, strict=True)
        return cls(median(lengths), max((x for x in lengths if x <= LONG_VIDEO), default=0), median(rates))


class VideoPlan(NamedTuple):
    rate: float
    longest_clip: int | None


def plan_video(footage: Footage, frames: int, window: float | None) -> VideoPlan:
    """Short clips are each spread over the frames, and so set the pace at which a long video is then seen."""
    if window is None and footage.usual_seconds <= LONG_VIDEO:
        rate = frames / footage.usual_seconds
        return VideoPlan(rate, math.ceil(_ROOM * footage.longest_clip_seconds * rate))
    if window is None:
        return VideoPlan(min(frames / _VIDEO_SECONDS, footage.frame_rate), None)
    return VideoPlan(frames / window, None)


def hop_steps(hop: float | None, rate: float, length: int) -> int:
    """Of a hop in seconds; by default, half a window."""
    return max(1, length // 2 if hop is None else round(hop * rate))
