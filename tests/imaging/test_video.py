import av
import numpy as np

from hgs_nerfstudio.imaging.video import write_video


def test_a_video_is_bt709_and_says_so(tmp_path):
    red, green, blue = colour = np.array([220, 30, 60])
    write_video(tmp_path / "a.mp4", [np.tile(colour.astype(np.uint8), (32, 48, 1))] * 2, fps=10)
    with av.open(str(tmp_path / "a.mp4")) as video:
        frame, codec = next(video.decode(video=0)), video.streams.video[0].codec_context
        assert (codec.colorspace, codec.color_primaries, codec.color_trc, codec.color_range) == (1, 1, 1, 1)
    luma = 0.2126 * red + 0.7152 * green + 0.0722 * blue
    expected = 16 + luma * 219 / 255, 128 + (blue - luma) / 1.8556 * 224 / 255, 128 + (red - luma) / 1.5748 * 224 / 255
    np.testing.assert_allclose([bytes(plane)[0] for plane in frame.planes], expected, atol=1.5)
