"""One job runner: in a local process, or on a Ray cluster that shares a file system."""

import json
import multiprocessing
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from hgs_nerfstudio.errors import HgsError, naming_a_full_disk
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import say

RETRIES = 2


class Job(NamedTuple):
    name: str
    function: Callable[[], Any]
    """Picklable, giving JSON. Called again after a kill, it should go on from where it was."""
    folder: Path
    key: str
    """Changes when the result would."""


class Outcomes(NamedTuple):
    results: dict[str, Any]
    failures: dict[str, str]

    def raise_failures(self) -> None:
        if self.failures:
            lines = "".join(f"\n  {name}: {reason}" for name, reason in self.failures.items())
            raise HgsError(
                f"{len(self.failures)} failed and {len(self.results)} finished. Mend these and run again:{lines}"
            )


def _record(job: Job) -> Path:
    return job.folder / f"finished-{job.key[:12]}.json"


def _execute(job: Job) -> str | None:
    """Why it failed, if it did."""
    try:
        storage.check_writable(job.folder)
        # A worker may outlive a killed command, and must not meet its successor in one folder.
        with naming_a_full_disk(), FileLock(job.folder / ".lock"):
            if not _record(job).is_file():
                for outdated in job.folder.glob("finished-*.json"):
                    outdated.unlink()
                storage.sweep(job.folder)
                storage.write_text(_record(job), json.dumps(job.function()))
    except HgsError as error:
        return str(error)
    except Exception:
        return traceback.format_exc()
    return None


def _run_locally(jobs: Sequence[Job]) -> Iterator[tuple[Job, str | None]]:
    """In a process of their own, so that a crash or a lack of memory takes one job and not the batch."""
    waiting, deaths = list(jobs), 0
    while waiting:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            try:
                while waiting:
                    failure, deaths = pool.submit(_execute, waiting[0]).result(), 0
                    yield waiting.pop(0), failure
            except BrokenProcessPool:
                deaths += 1
                say(f"The worker on {waiting[0].name} died.")
                if deaths > RETRIES:
                    yield waiting.pop(0), f"its process died {deaths} times, perhaps for lack of memory"
                    deaths = 0


def _run_on_ray(jobs: Sequence[Job], address: str) -> Iterator[tuple[Job, str | None]]:
    try:
        import ray
    except ImportError as error:
        raise HgsError('--ray-address needs Ray. Install it from the clone with pip install ".[ray]".') from error
    try:
        ray.init(address=address)
    except (ConnectionError, ValueError) as error:
        raise HgsError(f"No Ray cluster answers at {address} ({error}). Start one with `ray start --head`.") from error
    try:
        # One job a GPU; without any, one a machine, since a job uses every core that it gets.
        cores = min(node["Resources"]["CPU"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU"))
        gpus = ray.cluster_resources().get("GPU", 0)
        cores = min(cores, max(1, ray.cluster_resources()["CPU"] // gpus)) if gpus else cores
        remote = ray.remote(num_cpus=cores, num_gpus=min(gpus, 1), max_retries=RETRIES, max_calls=1)(_execute)
        running = {remote.remote(job): job for job in jobs}
        while running:
            (done,), _ = ray.wait(list(running))
            try:
                failure = ray.get(done)
            except ray.exceptions.RayError as error:
                failure = str(error)
            yield running.pop(done), failure
    finally:
        ray.shutdown()


def run_jobs(jobs: Sequence[Job], ray_address: str | None = None) -> Outcomes:
    """Run those not yet finished. A failure is reported, and does not stop the rest."""
    todo, failures = [job for job in jobs if not _record(job).is_file()], {}
    say(f"{len(jobs) - len(todo)} of {len(jobs)} jobs are finished already.")
    finishing = _run_on_ray(todo, ray_address) if ray_address and todo else _run_locally(todo)
    for count, (job, failure) in enumerate(finishing, 1):
        say(f"[{count}/{len(todo)}] {job.name}: {'done' if failure is None else f'failed: {failure}'}")
        if failure is not None:
            failures[job.name] = failure
    results = {job.name: json.loads(_record(job).read_text()) for job in jobs if job.name not in failures}
    return Outcomes(results, failures)
