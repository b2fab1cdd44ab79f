def build() -> None:
    """Build gsplat's GPU kernels now, and not at their first use. With no GPU here, set TORCH_CUDA_ARCH_LIST."""
    from hgs_nerfstudio.raster.gsplat_build import architectures, load_kernels
    from hgs_nerfstudio.runtime.console import say

    load_kernels()
    say(f"gsplat's GPU kernels for {architectures()} are built, and they load.")
