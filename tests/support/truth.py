from hgs_nerfstudio import Offset
from hgs_nerfstudio.synthetic.capture import build_street
from tests.support.helpers import SMALL_STREET

TRUTH = build_street(SMALL_STREET)
# On a flat, straight street the vehicle's axes are the world's: ahead is x, right is −y, up is z.
OFFSETS = {
    Offset(lateral=3.2): ([0, -3.2, 0], [0, 0, 0]),
    Offset(height=1): ([0, 0, 1], [0, 0, 0]),
    Offset(forward=2): ([2, 0, 0], [0, 0, 0]),
    Offset(pitch=5): ([0, 0, 0], [0, -5, 0]),
    Offset(yaw=6): ([0, 0, 0], [0, 0, -6]),
}
