"""MP4 files, through PyAV's own FFmpeg."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np

from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.runtime import storage


def write_video(path: Path, pictures: Iterable[np.ndarray], fps: int) -> None:
    with storage.atomic(path) as draft, av.open(str(draft), "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=fps, options={"crf": "18", "preset": "veryfast"})
        for index, picture in enumerate(pictures):
            if index == 0:
                # Players want H.264 in 4:2:0, which needs even sides.
                stream.width, stream.height = (side + side % 2 for side in picture.shape[1::-1])
            frame = av.VideoFrame.from_ndarray(images.resize(picture, (stream.width, stream.height)), format="rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
