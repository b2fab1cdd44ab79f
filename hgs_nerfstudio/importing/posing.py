"""From keyframes to a path and a lens that can be trusted, or else to the time and the cause of the failure."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from hgs_nerfstudio.geometry.track import degrees_between
from hgs_nerfstudio.importing import path
from hgs_nerfstudio.importing.footage import Footage
from hgs_nerfstudio.importing.keyframes import Keyframes, cannot_pose
from hgs_nerfstudio.importing.steps import FirstGuess, Steps, first_steps, greatest_swerves
from hgs_nerfstudio.runtime.console import say

# The camera is not on a moving vehicle where less than this share of so many steps in a row follow one heading.
MIN_BELIEVED, STEPS_IN_A_ROW = 0.2, 21
# Each step needs this many tracks that fit and that run on through the next, to tie their lengths together.
MIN_TIES = 10
# A step is a leap if its speed is this many times that of the steps around it.
LEAP = 2.5
# Steps shorter than this share of the usual one are not judged.
CREEPING = 0.25
# A field of view that is in doubt by more than this share is called an assumption.
WELL_MEASURED = 0.2
# In heights of the camera: over a longer step, one dash of a line passes for the next.
MAX_STEP = 3.5
TOO_LITTLE = "as in a timelapse, in poor light or in dense traffic"


class Fault(NamedTuple):
    is_at: np.ndarray
    """For each step."""
    cause: str


def _refuse_first(faults: list[Fault], footage: Footage, keyframes: Keyframes) -> None:
    for is_at, cause in faults:
        if is_at.any():
            index = int(is_at.argmax())
            raise cannot_pose(footage, keyframes.numbers[index], keyframes.times[index], cause)


def _faults_of_guess(guess: FirstGuess) -> list[Fault]:
    def is_rare(flags: np.ndarray) -> np.ndarray:
        return uniform_filter1d(flags.astype(float), STEPS_IN_A_ROW) < MIN_BELIEVED

    return [
        Fault(
            is_rare(guess.shows_travel),
            "the picture moves, but not as from a car: the camera is parked, and only turning",
        ),
        Fault(is_rare(guess.is_believed), f"it shows no steady heading, {TOO_LITTLE}"),
    ]


def _faults_of_tracks(fit: path.Fit) -> list[Fault]:
    seen, lengths = fit.seen, np.linalg.norm(fit.steps.shifts, axis=1)
    spans = np.zeros((2, seen.points.max(initial=0) + 1), int)
    spans[0, seen.points[::-1]], spans[1, seen.points] = seen.frames[::-1], seen.frames
    is_inner = (seen.frames > spans[0, seen.points]) & (seen.frames < spans[1, seen.points])
    ties = np.bincount(seen.frames[is_inner], minlength=len(lengths))
    is_hasty = np.median(lengths) > MAX_STEP * path.road_drop(fit.bundle, seen)
    return [
        Fault(
            np.r_[False, ties[1:] < MIN_TIES], f"too little that stands still can be followed through it, {TOO_LITTLE}"
        ),
        Fault(np.array([is_hasty]), f"nothing near the road lasts from one frame to the next, {TOO_LITTLE}"),
    ]


def _faults_of_path(steps: Steps, times: list[float]) -> list[Fault]:
    lengths = np.linalg.norm(steps.shifts, axis=1)
    speeds, swerves = lengths / np.diff(times), degrees_between(steps.shifts, steps.heading)
    # A car that all but stands has no speed or bearing to speak of.
    is_long = lengths > CREEPING * np.median(lengths)
    return [
        Fault(is_long & (speeds > LEAP * median_filter(speeds, 5, mode="mirror")), "the car leaps ahead, as at a cut"),
        Fault(
            is_long & (np.minimum(swerves, 180 - swerves) > 2 * greatest_swerves(steps.turns)),
            "its path bends as no car's can, as when the camera is turned on its mount or traffic fills the view",
        ),
    ]


def pose_keyframes(footage: Footage, keyframes: Keyframes, fov: float | None) -> tuple[path.Fit, str]:
    """The fit, and a sentence on what its lens rests on."""
    say(f"Finding the path of {len(keyframes.times)} frames")
    optics, seen = path.usual_optics(keyframes.size), path.observations_of(keyframes.corners)
    guess = first_steps(keyframes.corners, optics)
    _refuse_first(_faults_of_guess(guess), footage, keyframes)
    fit = path.fit_path(guess.steps, seen, optics)
    _refuse_first(_faults_of_tracks(fit), footage, keyframes)
    if fov is None:
        zoom, doubt = path.best_zoom(fit)
        is_measured = doubt < WELL_MEASURED
        how = (
            "measured from the drive's turns and bumps" if is_measured else "largely assumed, as the drive hardly turns"
        )
        basis = f"{how}, to about {doubt:.0%}. --fov sets the true one"
    else:
        zoom, basis = fit.optics.zoom_to(fov), "as given"
    fit = path.fit_path(fit.steps.zoomed(zoom), seen, fit.optics.zoomed(zoom))
    if fov is not None:
        # The distortion has settled a little further, and the field of view with it.
        zoom = fit.optics.zoom_to(fov)
        fit = path.fit_path(fit.steps.zoomed(zoom), seen, fit.optics.zoomed(zoom))
    _refuse_first(_faults_of_tracks(fit) + _faults_of_path(fit.steps, keyframes.times), footage, keyframes)
    return fit, f"The field of view is {fit.optics.fov:.0f}° across: {basis}."
