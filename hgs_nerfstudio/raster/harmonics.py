"""Real spherical harmonics up to degree 3, in gsplat's order and signs."""

from hgs_nerfstudio.kernels.simd import inlined, spread
from hgs_nerfstudio.raster.vectors import Vector

A = 0.4886025119
B, C, D = 1.0925484306, 0.9461746958, 0.3153915653
E, F, G, H, J, K = 0.5900435899, 1.4453057213, 0.4570457995, 2.2852289973, 1.8658816630, 1.1195289978


@inlined
def basis(direction: Vector) -> tuple:
    """The fifteen functions above degree 0."""
    x, y, z = direction
    xx, yy, zz = x * x, y * y, z * z
    return (
        -A * y,
        A * z,
        -A * x,
        B * x * y,
        -B * y * z,
        C * zz - D,
        -B * x * z,
        B / 2 * (xx - yy),
        -E * y * (3 * xx - yy),
        2 * F * x * y * z,
        y * (G - H * zz),
        z * (J * zz - K),
        x * (G - H * zz),
        F * z * (xx - yy),
        -E * x * (xx - 3 * yy),
    )


@inlined
def basis_gradients(direction: Vector) -> tuple:
    x, y, z = direction
    xx, yy, zz = x * x, y * y, z * z
    zero, a = spread(0), spread(A)
    return (
        (zero, -a, zero),
        (zero, zero, a),
        (-a, zero, zero),
        (B * y, B * x, zero),
        (zero, -B * z, -B * y),
        (zero, zero, 2 * C * z),
        (-B * z, zero, -B * x),
        (B * x, -B * y, zero),
        (-6 * E * x * y, -3 * E * (xx - yy), zero),
        (2 * F * y * z, 2 * F * x * z, 2 * F * x * y),
        (zero, G - H * zz, -2 * H * y * z),
        (zero, zero, 3 * J * zz - K),
        (G - H * zz, zero, -2 * H * x * z),
        (2 * F * x * z, -2 * F * y * z, F * (xx - yy)),
        (-3 * E * (xx - yy), 6 * E * x * y, zero),
    )
