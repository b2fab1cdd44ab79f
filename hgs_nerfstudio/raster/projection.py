"""From Gaussians' raw parameters to splats and back, sixteen at a time: activations, projection and colour fused."""

from typing import NamedTuple

import numpy as np
from numba import prange

from hgs_nerfstudio.kernels.simd import (
    WIDTH,
    Flags,
    Lanes,
    any_lane,
    ceil,
    exp,
    floor,
    gather,
    inlined,
    kernel,
    least,
    load,
    log_bound,
    most,
    rows_from,
    scatter,
    spread,
    sqrt,
    store,
    take,
    where,
)
from hgs_nerfstudio.raster import tiles
from hgs_nerfstudio.raster.harmonics import basis, basis_gradients
from hgs_nerfstudio.raster.types import SH_DC
from hgs_nerfstudio.raster.vectors import (
    Matrix,
    Vector,
    apply,
    apply_transposed,
    cross,
    dot,
    gather3,
    plus,
    scatter3,
    times,
)

# gsplat's constants: the variance added on screen, the margin at which perspective stops growing, its tile's side.
BLUR, MARGIN, GSPLAT_TILE = 0.3, 0.15, 16
Table = np.ndarray


class Footprint(NamedTuple):
    """A Gaussian as the camera sees it."""

    z: Lanes
    slope_x: Lanes
    slope_y: Lanes
    tilt_x: Lanes
    tilt_y: Lanes
    axes: Matrix
    """The three scaled axes, in the camera's frame."""
    u: Vector
    v: Vector
    """Their horizontal and vertical extents on screen."""
    xx: Lanes
    xy: Lanes
    yy: Lanes
    det: Lanes
    """Of the blurred covariance."""
    sigmoid: Lanes
    opacity: Lanes


@inlined
def _offset(means: Table, ids: tuple, pose: Table) -> Vector:
    return plus(gather3(means, ids, 0), (-pose[0, 3], -pose[1, 3], -pose[2, 3]))


@inlined
def _to_world(pose: Table) -> Matrix:
    return (
        (pose[0, 0], pose[0, 1], pose[0, 2]),
        (pose[1, 0], pose[1, 1], pose[1, 2]),
        (pose[2, 0], pose[2, 1], pose[2, 2]),
    )


@inlined
def _quaternion(quats: Table, ids: tuple) -> tuple[Lanes, Vector, Lanes]:
    """The scalar part, the vector part, and 2 / length²."""
    w, vector = gather(quats, ids, 0), gather3(quats, ids, 1)
    return w, vector, 2.0 / most(w * w + dot(vector, vector), 1e-24)


@inlined
def _footprint(
    offset: Vector, scales: Table, quats: Table, opacities: Table, ids: tuple, pose: Table, lens: Table, smooth: bool
) -> Footprint:
    fx, fy, cx, cy, width, height = lens[0], lens[1], lens[2], lens[3], lens[4], lens[5]
    rotation = _to_world(pose)
    w, (i, j, k), n = _quaternion(quats, ids)
    sizes = gather3(scales, ids, 0)
    first = 1.0 - n * (j * j + k * k), n * (i * j + w * k), n * (i * k - w * j)
    second = n * (i * j - w * k), 1.0 - n * (i * i + k * k), n * (j * k + w * i)
    third = n * (i * k + w * j), n * (j * k - w * i), 1.0 - n * (i * i + j * j)
    axes = (
        times(apply_transposed(rotation, first), exp(sizes[0])),
        times(apply_transposed(rotation, second), exp(sizes[1])),
        times(apply_transposed(rotation, third), exp(sizes[2])),
    )
    x, y, z = apply_transposed(rotation, offset)
    slope_x, slope_y = x / z, y / z
    tilt_x = least(most(slope_x, (-MARGIN * width - cx) / fx), ((1 + MARGIN) * width - cx) / fx)
    tilt_y = least(most(slope_y, (-MARGIN * height - cy) / fy), ((1 + MARGIN) * height - cy) / fy)
    u = times(apply(axes, (1.0, 0.0, -tilt_x)), fx / z)
    v = times(apply(axes, (0.0, 1.0, -tilt_y)), fy / z)
    xx, xy, yy = dot(u, u), dot(u, v), dot(v, v)
    # The cross product gives xx·yy − xy² without the cancellation that ruins it for needles.
    area = cross(u, v)
    det = dot(area, area) + BLUR * (xx + yy + BLUR)
    sigmoid = 1.0 / (1.0 + exp(-gather(opacities, ids, 0)))
    opacity = sigmoid * sqrt(dot(area, area) / det) if smooth else sigmoid
    return Footprint(z, slope_x, slope_y, tilt_x, tilt_y, axes, u, v, xx, xy, yy, det, sigmoid, opacity)


@inlined
def _span(centre: Lanes, reach: Lanes, radius: Lanes, pixels: float, block: int) -> tuple[Lanes, Lanes, Flags]:
    """The blocks along one axis that hold a pixel within `reach`, and that gsplat's tiles would hold too."""
    first = most(ceil(centre - reach - 0.5), most(floor((centre - radius) / GSPLAT_TILE) * GSPLAT_TILE, 0.0))
    end = least(floor(centre + reach + 0.5), least(ceil((centre + radius) / GSPLAT_TILE) * GSPLAT_TILE, pixels))
    return floor(first / block), ceil(end / block), (first < end) & (centre - radius < pixels)


@inlined
def _on_screen(f: Footprint, lens: Table) -> tuple:
    x, y = f.slope_x * lens[0] + lens[2], f.slope_y * lens[1] + lens[3]
    middle = 0.5 * (f.xx + f.yy) + BLUR
    radius = ceil(3.0 * sqrt(middle + sqrt(most(middle * middle - f.det, 0.01))))
    fade = 2.0 * log_bound(f.opacity / tiles.MIN_ALPHA)
    left, right, across = _span(x, sqrt(fade * (f.xx + BLUR)), radius, lens[4], tiles.BLOCK_WIDTH)
    top, bottom, down = _span(y, sqrt(fade * (f.yy + BLUR)), radius, lens[5], tiles.BLOCK_HEIGHT)
    return x, y, radius, left, right, top, bottom, across & down & (f.opacity >= tiles.MIN_ALPHA)


@inlined
def _conic(f: Footprint) -> Vector:
    return times((f.yy + BLUR, -f.xy, f.xx + BLUR), 1.0 / f.det)


@inlined
def _colour(direction: Vector, dc: Table, rest: Table, ids: tuple, bands: int) -> Vector:
    rgb = plus(times(gather3(dc, ids, 0), SH_DC), (0.5, 0.5, 0.5))
    values = basis(direction)
    for band in range(bands):
        rgb = plus(rgb, times(gather3(rest, ids, 3 * band), values[band]))
    return most(rgb[0], 0.0), most(rgb[1], 0.0), most(rgb[2], 0.0)


@inlined
def _cull(start: int, gaussians: tuple, view: tuple, shown: Table) -> None:
    means, scales, quats, opacities, _, _ = gaussians
    pose, lens, _, smooth, _ = view
    ids = rows_from(start, len(means))
    offset = _offset(means, ids, pose)
    ahead = apply_transposed(_to_world(pose), offset)[2] >= lens[6]
    if any_lane(ahead):
        footprint = _footprint(offset, scales, quats, opacities, ids, pose, lens, smooth)
        ahead = ahead & _on_screen(footprint, lens)[-1]
    store(shown, start, where(ahead, 1.0, 0.0))


@inlined
def _project(start: int, gaussians: tuple, view: tuple, visible: Table, splats: Table) -> None:
    means, scales, quats, opacities, dc, rest = gaussians
    pose, lens, bands, smooth, inverse = view
    rows = rows_from(start, len(visible))
    ids = take(visible, rows)
    offset = _offset(means, ids, pose)
    f = _footprint(offset, scales, quats, opacities, ids, pose, lens, smooth)
    x, y, radius, left, right, top, bottom, shown = _on_screen(f, lens)
    a, b, c = _conic(f)
    red, green, blue = _colour(times(offset, 1.0 / sqrt(dot(offset, offset))), dc, rest, ids, bands)
    depth = 1.0 / f.z if inverse else f.z
    # Rounding may differ from the culling pass; a splat that is out of view after all reaches no block.
    left, right = where(shown, left, 0.0), where(shown, right, 0.0)
    top, bottom = where(shown, top, 0.0), where(shown, bottom, 0.0)
    columns = x, y, a, b, c, f.opacity, red, green, blue, depth, left, right, top, bottom, radius, f.z
    for column in range(len(columns)):
        scatter(splats, rows, column, columns[column])


@inlined
def _colour_backward(
    offset: Vector, rest: Table, ids: tuple, bands: int, v_rgb: Vector, rows: tuple, v_dc: Table, v_rest: Table
) -> Vector:
    """Write the coefficients' gradients; return the offset's."""
    nearness = 1.0 / sqrt(dot(offset, offset))
    direction = times(offset, nearness)
    scatter3(v_dc, rows, 0, times(v_rgb, SH_DC))
    v_direction = spread(0), spread(0), spread(0)
    values, slopes = basis(direction), basis_gradients(direction)
    for band in range(bands):
        scatter3(v_rest, rows, 3 * band, times(v_rgb, values[band]))
        v_direction = plus(v_direction, times(slopes[band], dot(v_rgb, gather3(rest, ids, 3 * band))))
    return times(plus(v_direction, times(direction, -dot(direction, v_direction))), nearness)


@inlined
def _covariance_backward(f: Footprint, v_conic: Vector, v_log_opacity: Lanes, smooth: bool) -> tuple[Vector, Vector]:
    """The gradients of the extents u and v."""
    a, b, c = _conic(f)
    v_xx = -dot(v_conic, (a * a, a * b, b * b))
    v_xy = -dot(v_conic, (2.0 * a * b, a * c + b * b, 2.0 * b * c))
    v_yy = -dot(v_conic, (b * b, b * c, c * c))
    if smooth:
        area = cross(f.u, f.v)
        sharp = 1.0 / most(dot(area, area), 1e-20)
        v_xx += 0.5 * v_log_opacity * (f.yy * sharp - a)
        v_xy -= v_log_opacity * (f.xy * sharp + b)
        v_yy += 0.5 * v_log_opacity * (f.xx * sharp - c)
    return plus(times(f.u, 2.0 * v_xx), times(f.v, v_xy)), plus(times(f.v, 2.0 * v_yy), times(f.u, v_xy))


@inlined
def _project_backward(start: int, gaussians: tuple, view: tuple, visible: Table, splat: tuple, out: tuple) -> None:
    means, scales, quats, opacities, _, rest = gaussians
    pose, lens, bands, smooth, inverse = view
    splats, slots, v_slots, v_splats = splat
    v_means, v_scales, v_quats, v_opacities, v_dc, v_rest, torques = out
    for row in range(start, min(start + WIDTH, len(visible))):
        total = spread(0)
        for slot in range(slots[row], slots[row + 1]):
            total += load(v_slots, slot * WIDTH)
        store(v_splats, row * WIDTH, total)
    rows = rows_from(start, len(visible))
    ids = take(visible, rows)
    offset, rotation = _offset(means, ids, pose), _to_world(pose)
    f = _footprint(offset, scales, quats, opacities, ids, pose, lens, smooth)

    rgb, v_rgb = gather3(splats, rows, tiles.RGB), gather3(v_splats, rows, tiles.RGB)
    v_rgb = where(rgb[0] > 0, v_rgb[0], 0), where(rgb[1] > 0, v_rgb[1], 0), where(rgb[2] > 0, v_rgb[2], 0)
    v_by_colour = _colour_backward(offset, rest, ids, bands, v_rgb, rows, v_dc, v_rest)
    v_log_opacity = gather(v_splats, rows, tiles.OPACITY)
    scatter(v_opacities, rows, 0, v_log_opacity * (1.0 - f.sigmoid))

    v_u, v_v = _covariance_backward(f, gather3(v_splats, rows, tiles.CONIC), v_log_opacity, smooth)
    zoom_x, zoom_y = lens[0] / f.z, lens[1] / f.z
    torque = spread(0), spread(0), spread(0)
    for index in range(3):
        pull_x, pull_y = zoom_x * v_u[index], zoom_y * v_v[index]
        v_axis = pull_x, pull_y, -(pull_x * f.tilt_x + pull_y * f.tilt_y)
        scatter(v_scales, rows, index, dot(v_axis, f.axes[index]))
        torque = plus(torque, cross(f.axes[index], v_axis))
    torque = apply(rotation, torque)
    w, vector, n = _quaternion(quats, ids)
    scatter(v_quats, rows, 0, -n * dot(torque, vector))
    scatter3(v_quats, rows, 1, times(plus(times(torque, w), cross(torque, vector)), n))

    along_z = f.axes[0][2], f.axes[1][2], f.axes[2][2]
    v_slope_x = lens[0] * gather(v_splats, rows, tiles.X)
    v_slope_y = lens[1] * gather(v_splats, rows, tiles.Y)
    v_slope_x -= where(abs(f.slope_x - f.tilt_x) > 0, 0, zoom_x * dot(v_u, along_z))
    v_slope_y -= where(abs(f.slope_y - f.tilt_y) > 0, 0, zoom_y * dot(v_v, along_z))
    v_depth = gather(v_splats, rows, tiles.DEPTH)
    v_z = -v_depth / f.z if inverse else v_depth * f.z
    v_z -= dot(v_u, f.u) + dot(v_v, f.v) + v_slope_x * f.slope_x + v_slope_y * f.slope_y
    v_offset = apply(rotation, times((v_slope_x, v_slope_y, v_z), 1.0 / f.z))
    scatter3(v_means, rows, 0, plus(v_offset, v_by_colour))
    scatter3(torques, rows, 0, plus(torque, cross(offset, v_offset)))


# `gaussians` holds the six parameters as 2-D tables. `view` is (pose, lens, SH bands above 0, antialiased, inverse
# depth), where lens is fx, fy, cx, cy, width, height, near. Numba's parallel loops take no tuples of mixed types, so
# each kernel unpacks them first.


@kernel
def cull(gaussians: tuple, view: tuple, shown: Table) -> None:
    """Set `shown`, padded to whole vectors, to 1 for the Gaussians that touch a pixel."""
    pose, lens, bands, smooth, inverse = view
    for chunk in prange(len(shown) // WIDTH):
        _cull(chunk * WIDTH, gaussians, (pose, lens, bands, smooth, inverse), shown)


@kernel
def project(gaussians: tuple, view: tuple, visible: Table, splats: Table) -> None:
    pose, lens, bands, smooth, inverse = view
    for chunk in prange((len(visible) + WIDTH - 1) // WIDTH):
        _project(chunk * WIDTH, gaussians, (pose, lens, bands, smooth, inverse), visible, splats)


@kernel
def project_backward(gaussians: tuple, view: tuple, visible: Table, splat: tuple, out: tuple) -> None:
    """Sum the tiles' gradients into `v_splats`; fill `out` with the parameters', and the torques about the camera."""
    pose, lens, bands, smooth, inverse = view
    splats, slots, v_slots, v_splats = splat
    for chunk in prange((len(visible) + WIDTH - 1) // WIDTH):
        seen_from = pose, lens, bands, smooth, inverse
        _project_backward(chunk * WIDTH, gaussians, seen_from, visible, (splats, slots, v_slots, v_splats), out)
