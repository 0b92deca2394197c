"""Small video files for tests to read."""

import av
import numpy as np


def encode(path, frames, *, times=None, codec="mpeg4", rate=30, options=None, prepare=None):
    """Grey frames, at these times in 1/`rate` seconds."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, options=options)
        stream.height, stream.width = frames[0].shape
        if prepare:
            prepare(stream)
        for pixels, time in zip(frames, times or range(len(frames)), strict=True):
            frame = av.VideoFrame.from_ndarray(np.dstack([pixels] * 3))
            frame.pts = time
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def ramp(count):
    return [np.full((32, 48), 4 * index, np.uint8) for index in range(count)]


def remux(source, path, *, first_key=0, shift=0):
    """The packets from one key frame on, moved earlier by `shift` frames, which an edit list then hides."""
    with av.open(str(source)) as given, av.open(str(path), "w") as container:
        stream, keys = container.add_stream_from_template(given.streams.video[0]), 0
        for packet in given.demux():
            keys += packet.is_keyframe
            if packet.size and keys > first_key:
                step = shift * packet.duration
                packet.pts, packet.dts, packet.stream = packet.pts - step, packet.dts - step, stream
                container.mux(packet)
    return path
