"""Why torch cannot use an NVIDIA card that this machine has."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import torch

PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA_VENDOR, DISPLAY_CLASS = "0x10de", "0x03"
# The oldest driver that each major release of CUDA runs on.
OLDEST_DRIVERS = {11: 450, 12: 525, 13: 580}
OTHER_TORCH = "install a torch that suits it from https://pytorch.org/get-started, with that release's CUDA toolkit"


def _ask_driver() -> tuple[str, str] | None:
    """The first card's name and the driver's version."""
    try:
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        first = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True).stdout.partition("\n")[0]
    except (OSError, subprocess.SubprocessError):
        return None
    name, _, driver = first.rpartition(", ")
    return (name, driver) if name else None


def _is_on_the_bus() -> bool:
    with suppress(OSError):
        for device in PCI_DEVICES.iterdir():
            kind, vendor = ((device / name).read_text() for name in ("class", "vendor"))
            if vendor.startswith(NVIDIA_VENDOR) and kind.startswith(DISPLAY_CLASS):
                return True
    return False


def _fault_of_a_seen_card() -> str | None:
    """torch sees cards that are older than any that it has kernels for."""
    major, minor = torch.cuda.get_device_capability()
    built_for = [int(name.partition("_")[2].rstrip("af")) for name in torch.cuda.get_arch_list()]
    if not built_for or 10 * major + minor >= min(built_for):
        return None
    return (
        f"The {torch.cuda.get_device_name()} has compute capability {major}.{minor}, and this torch needs "
        f"{min(built_for) / 10}. To use it, {OTHER_TORCH}."
    )


def card_fault() -> str | None:
    """The reason and the remedy. None if torch can use the card, if there is none, or if the user has hidden it."""
    if torch.cuda.is_available():
        return _fault_of_a_seen_card()
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    if (answer := _ask_driver()) is None:
        remedy = "Install NVIDIA's driver, or give this container or job the card."
        return f"This machine has an NVIDIA card, but no driver answers for it. {remedy}" if _is_on_the_bus() else None
    name, driver = answer
    if torch.version.cuda is None:
        return f"This torch was built without CUDA, as PyPI's for Windows is. To use the {name}, {OTHER_TORCH}."
    oldest = OLDEST_DRIVERS.get(int(torch.version.cuda.partition(".")[0]), 0)
    if int(driver.partition(".")[0]) < oldest:
        return f"The {name} has driver {driver}, and this torch needs {oldest} or later. Update it, or {OTHER_TORCH}."
    return f"torch cannot open the {name}. Check CUDA_VISIBLE_DEVICES, and restart if the driver was just updated."
