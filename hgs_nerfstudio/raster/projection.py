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
from hgs_nerfstudio.raster.types import MIN_ALPHA, SH_DC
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


class Tables(NamedTuple):
    """The Gaussians' parameters, or their gradients: each a 2-D table with a row for a Gaussian."""

    means: Table
    scales: Table
    quats: Table
    opacities: Table
    dc: Table
    rest: Table


class Lens(NamedTuple):
    """All float32, so that the arithmetic is."""

    fx: float
    fy: float
    cx: float
    cy: float
    width: float
    height: float
    near: float


class Viewing(NamedTuple):
    pose: Table
    """[3, 4] camera to world"""
    lens: Lens
    bands: int
    """How many harmonics there are above the first."""
    antialiased: bool
    inverse_depth: bool


class SplatGradients(NamedTuple):
    slots: Table
    """A splat's rows of `by_tile` are `slots[row]:slots[row + 1]`."""
    by_tile: Table
    summed: Table
    """Filled in: a row for each splat."""


class OnScreen(NamedTuple):
    x: Lanes
    y: Lanes
    radius: Lanes
    left: Lanes
    right: Lanes
    top: Lanes
    bottom: Lanes
    """The blocks that it reaches, ends excluded."""
    is_shown: Flags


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
def _footprint(offset: Vector, gaussians: Tables, ids: tuple, view: Viewing) -> Footprint:
    fx, fy, cx, cy, width, height, _ = view.lens
    rotation = _to_world(view.pose)
    w, (i, j, k), n = _quaternion(gaussians.quats, ids)
    sizes = gather3(gaussians.scales, ids, 0)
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
    sigmoid = 1.0 / (1.0 + exp(-gather(gaussians.opacities, ids, 0)))
    opacity = sigmoid * sqrt(dot(area, area) / det) if view.antialiased else sigmoid
    return Footprint(z, slope_x, slope_y, tilt_x, tilt_y, axes, u, v, xx, xy, yy, det, sigmoid, opacity)


@inlined
def _span(centre: Lanes, reach: Lanes, radius: Lanes, pixels: float, block: int) -> tuple[Lanes, Lanes, Flags]:
    """The blocks along one axis that hold a pixel within `reach`, and that gsplat's tiles would hold too."""
    first = most(ceil(centre - reach - 0.5), most(floor((centre - radius) / GSPLAT_TILE) * GSPLAT_TILE, 0.0))
    end = least(floor(centre + reach + 0.5), least(ceil((centre + radius) / GSPLAT_TILE) * GSPLAT_TILE, pixels))
    return floor(first / block), ceil(end / block), (first < end) & (centre - radius < pixels)


@inlined
def _on_screen(f: Footprint, lens: Lens) -> OnScreen:
    x, y = f.slope_x * lens.fx + lens.cx, f.slope_y * lens.fy + lens.cy
    middle = 0.5 * (f.xx + f.yy) + BLUR
    radius = ceil(3.0 * sqrt(middle + sqrt(most(middle * middle - f.det, 0.01))))
    fade = 2.0 * log_bound(f.opacity / MIN_ALPHA)
    left, right, across = _span(x, sqrt(fade * (f.xx + BLUR)), radius, lens.width, tiles.BLOCK_WIDTH)
    top, bottom, down = _span(y, sqrt(fade * (f.yy + BLUR)), radius, lens.height, tiles.BLOCK_HEIGHT)
    return OnScreen(x, y, radius, left, right, top, bottom, across & down & (f.opacity >= MIN_ALPHA))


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
def _cull(start: int, gaussians: Tables, view: Viewing, shown: Table) -> None:
    ids = rows_from(start, len(gaussians.means))
    offset = _offset(gaussians.means, ids, view.pose)
    is_shown = apply_transposed(_to_world(view.pose), offset)[2] >= view.lens.near
    if any_lane(is_shown):
        is_shown = is_shown & _on_screen(_footprint(offset, gaussians, ids, view), view.lens).is_shown
    store(shown, start, where(is_shown, 1.0, 0.0))


@inlined
def _project(start: int, gaussians: Tables, view: Viewing, visible: Table, splats: Table) -> None:
    rows = rows_from(start, len(visible))
    ids = take(visible, rows)
    offset = _offset(gaussians.means, ids, view.pose)
    f = _footprint(offset, gaussians, ids, view)
    x, y, radius, left, right, top, bottom, shown = _on_screen(f, view.lens)
    a, b, c = _conic(f)
    red, green, blue = _colour(
        times(offset, 1.0 / sqrt(dot(offset, offset))), gaussians.dc, gaussians.rest, ids, view.bands
    )
    depth = 1.0 / f.z if view.inverse_depth else f.z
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
def _covariance_backward(
    f: Footprint, v_conic: Vector, v_log_opacity: Lanes, antialiased: bool
) -> tuple[Vector, Vector]:
    """The gradients of the extents u and v."""
    a, b, c = _conic(f)
    v_xx = -dot(v_conic, (a * a, a * b, b * b))
    v_xy = -dot(v_conic, (2.0 * a * b, a * c + b * b, 2.0 * b * c))
    v_yy = -dot(v_conic, (b * b, b * c, c * c))
    if antialiased:
        area = cross(f.u, f.v)
        sharp = 1.0 / most(dot(area, area), 1e-20)
        v_xx += 0.5 * v_log_opacity * (f.yy * sharp - a)
        v_xy -= v_log_opacity * (f.xy * sharp + b)
        v_yy += 0.5 * v_log_opacity * (f.xx * sharp - c)
    return plus(times(f.u, 2.0 * v_xx), times(f.v, v_xy)), plus(times(f.v, 2.0 * v_yy), times(f.u, v_xy))


@inlined
def _sum_over_tiles(start: int, count: int, gradients: SplatGradients) -> None:
    for row in range(start, min(start + WIDTH, count)):
        total = spread(0)
        for slot in range(gradients.slots[row], gradients.slots[row + 1]):
            total += load(gradients.by_tile, slot * WIDTH)
        store(gradients.summed, row * WIDTH, total)


@inlined
def _project_backward(
    start: int,
    gaussians: Tables,
    view: Viewing,
    visible: Table,
    splats: Table,
    v_splats: Table,
    out: Tables,
    torques: Table,
) -> None:
    lens, rows = view.lens, rows_from(start, len(visible))
    ids = take(visible, rows)
    offset, rotation = _offset(gaussians.means, ids, view.pose), _to_world(view.pose)
    f = _footprint(offset, gaussians, ids, view)

    rgb, v_rgb = gather3(splats, rows, tiles.RGB), gather3(v_splats, rows, tiles.RGB)
    v_rgb = where(rgb[0] > 0, v_rgb[0], 0), where(rgb[1] > 0, v_rgb[1], 0), where(rgb[2] > 0, v_rgb[2], 0)
    v_by_colour = _colour_backward(offset, gaussians.rest, ids, view.bands, v_rgb, rows, out.dc, out.rest)
    v_log_opacity = gather(v_splats, rows, tiles.OPACITY)
    scatter(out.opacities, rows, 0, v_log_opacity * (1.0 - f.sigmoid))

    v_u, v_v = _covariance_backward(f, gather3(v_splats, rows, tiles.CONIC), v_log_opacity, view.antialiased)
    zoom_x, zoom_y = lens.fx / f.z, lens.fy / f.z
    torque = spread(0), spread(0), spread(0)
    for index in range(3):
        pull_x, pull_y = zoom_x * v_u[index], zoom_y * v_v[index]
        v_axis = pull_x, pull_y, -(pull_x * f.tilt_x + pull_y * f.tilt_y)
        scatter(out.scales, rows, index, dot(v_axis, f.axes[index]))
        torque = plus(torque, cross(f.axes[index], v_axis))
    torque = apply(rotation, torque)
    w, vector, n = _quaternion(gaussians.quats, ids)
    scatter(out.quats, rows, 0, -n * dot(torque, vector))
    scatter3(out.quats, rows, 1, times(plus(times(torque, w), cross(torque, vector)), n))

    along_z = f.axes[0][2], f.axes[1][2], f.axes[2][2]
    v_slope_x = lens.fx * gather(v_splats, rows, tiles.X)
    v_slope_y = lens.fy * gather(v_splats, rows, tiles.Y)
    v_slope_x -= where(abs(f.slope_x - f.tilt_x) > 0, 0, zoom_x * dot(v_u, along_z))
    v_slope_y -= where(abs(f.slope_y - f.tilt_y) > 0, 0, zoom_y * dot(v_v, along_z))
    v_depth = gather(v_splats, rows, tiles.DEPTH)
    v_z = -v_depth / f.z if view.inverse_depth else v_depth * f.z
    v_z -= dot(v_u, f.u) + dot(v_v, f.v) + v_slope_x * f.slope_x + v_slope_y * f.slope_y
    v_offset = apply(rotation, times((v_slope_x, v_slope_y, v_z), 1.0 / f.z))
    scatter3(out.means, rows, 0, plus(v_offset, v_by_colour))
    scatter3(torques, rows, 0, plus(torque, cross(offset, v_offset)))


# Numba's parallel loops take neither named tuples nor tuples of mixed types. So each kernel takes its arguments apart
# with `[:]`, and names them again inside the loop.


@kernel
def cull(gaussians: Tables, view: Viewing, shown: Table) -> None:
    """Set `shown`, padded to whole vectors, to 1 for the Gaussians that touch a pixel."""
    pose, _, bands, antialiased, inverse_depth = view
    tables, lens = gaussians[:], view.lens[:]
    for chunk in prange(len(shown) // WIDTH):
        viewing = Viewing(pose, Lens(*lens), bands, antialiased, inverse_depth)
        _cull(chunk * WIDTH, Tables(*tables), viewing, shown)


@kernel
def project(gaussians: Tables, view: Viewing, visible: Table, splats: Table) -> None:
    pose, _, bands, antialiased, inverse_depth = view
    tables, lens = gaussians[:], view.lens[:]
    for chunk in prange((len(visible) + WIDTH - 1) // WIDTH):
        viewing = Viewing(pose, Lens(*lens), bands, antialiased, inverse_depth)
        _project(chunk * WIDTH, Tables(*tables), viewing, visible, splats)


@kernel
def project_backward(
    gaussians: Tables,
    view: Viewing,
    visible: Table,
    splats: Table,
    gradients: SplatGradients,
    out: Tables,
    torques: Table,
) -> None:
    """Fill `out` with the parameters' gradients, and `torques` with each Gaussian's about the camera."""
    pose, _, bands, antialiased, inverse_depth = view
    slots, by_tile, summed = gradients
    tables, lens, out_tables = gaussians[:], view.lens[:], out[:]
    for chunk in prange((len(visible) + WIDTH - 1) // WIDTH):
        viewing = Viewing(pose, Lens(*lens), bands, antialiased, inverse_depth)
        _sum_over_tiles(chunk * WIDTH, len(visible), SplatGradients(slots, by_tile, summed))
        _project_backward(
            chunk * WIDTH, Tables(*tables), viewing, visible, splats, summed, Tables(*out_tables), torques
        )
