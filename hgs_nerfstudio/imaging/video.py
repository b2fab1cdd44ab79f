"""MP4 files, through PyAV's own FFmpeg."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from hgs_nerfstudio.imaging import images

# FFmpeg's number for BT.709, as a matrix, as primaries and as a transfer curve.
BT709 = 1


def write_video(path: Path, pictures: Iterable[np.ndarray], fps: int) -> None:
    """In BT.709, and tagged so: players guess an untagged video's colours from its size."""
    with av.open(str(path), "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=fps, options={"crf": "18", "preset": "veryfast"})
        codec = stream.codec_context
        codec.colorspace = codec.color_primaries = codec.color_trc = BT709
        codec.color_range = ColorRange.MPEG
        for index, picture in enumerate(pictures):
            if index == 0:
                # Players want H.264 in 4:2:0, which needs even sides.
                stream.width, stream.height = (side + side % 2 for side in picture.shape[1::-1])
            frame = av.VideoFrame.from_ndarray(images.resize(picture, (stream.width, stream.height)), format="rgb24")
            frame = frame.reformat(format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
