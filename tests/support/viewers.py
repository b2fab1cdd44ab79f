"""Starting a viewer, and working its page."""

import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import psutil

from hgs_nerfstudio.imaging import images
from tests.support.browser import pixels
from tests.support.helpers import command, psnr, wait_until

SMALL = (96, 72)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening_on(process):
    return [each.laddr.ip for each in psutil.Process(process.pid).net_connections() if each.status == "LISTEN"]


@contextmanager
def serving(*words):
    """The command's last word is its option for the port. It must print no traceback, and end at Ctrl-C."""
    port = free_port()
    # A shell's background jobs, and so their children, ignore Ctrl-C.
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            command(*words, port), stdout=subprocess.DEVNULL, stderr=log, preexec_fn=heed_ctrl_c
        ) as process,
    ):
        try:
            assert wait_until(lambda: listening_on(process)) == ["127.0.0.1"]
            yield f"http://127.0.0.1:{port}"
            process.send_signal(signal.SIGINT)
            process.wait(60)
        finally:
            process.kill()
            log.seek(0)
            print(errors := log.read())
        assert "Traceback" not in errors


class Viewing:
    def __init__(self, page, address):
        self.page = page
        # The page may come up while kernels are still being compiled.
        page.set_default_timeout(120_000)
        page.goto(address)
        page.get_by_text("Go to camera").wait_for()

    def control(self, label):
        return self.page.locator(f"label:text-is({label!r})").locator("xpath=../../..").locator("input:visible").first

    def choose(self, label, option):
        self.control(label).click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def type(self, label, text):
        self.control(label).select_text()
        # The page sends only the last of changes that are under 50 ms apart.
        self.page.keyboard.type(text, delay=120)

    def canvas(self):
        return images.resize(pixels(self.page.locator("canvas").last.screenshot()), SMALL) / 255

    def fitted(self, camera):
        box = self.page.locator("canvas").last.bounding_box()
        wide = round(camera.height * box["width"] / box["height"])
        return replace(camera, width=wide, cx=wide / 2, cy=camera.height / 2).resized(384, 288)

    def wait_to_show(self, picture, decibels=24):
        wait_until(lambda: psnr(self.canvas(), images.resize(picture, SMALL)) > decibels, 90)

    def wait_for_view(self, run, frame, time=None):
        self.wait_to_show(run.render(self.fitted(frame.camera), False, time).rgb)
