"""One job runner: in a local process, or on a Ray cluster that shares a file system."""

import json
import multiprocessing
import signal
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import Connection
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


def _report(job: Job, pipe: Connection) -> None:
    pipe.send(_execute(job))


@contextmanager
def _deaf_to_interruptions() -> Iterator[None]:
    """A process that is started meanwhile stays so, and leaves Ctrl-C to this one."""
    usual = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


def _in_own_process(job: Job) -> str | None:
    """A crash or a lack of memory then takes one job and not the batch, and all of its memory goes with it."""
    context = multiprocessing.get_context("spawn")
    for _ in range(RETRIES + 1):
        reader, writer = context.Pipe(duplex=False)
        process = context.Process(target=_report, args=(job, writer))
        with _deaf_to_interruptions(), writer:
            process.start()
        try:
            with reader:
                failure = reader.recv()
            process.join()
            return failure
        except EOFError:
            say(f"The worker on {job.name} died.")
        finally:
            process.kill()
            process.join()
    return f"its process died {RETRIES + 1} times, perhaps for lack of memory"


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        import ray
    except ImportError as error:
        raise HgsError('--ray-address needs Ray. Install it from the clone with pip install ".[ray]".') from error
    if address == "local":
        raise HgsError("Leave --ray-address out to run on this machine alone.")
    try:
        ray.init(address=address)
    except (ConnectionError, ValueError) as error:
        raise HgsError(f"No Ray cluster answers at {address} ({error}). Start one with `ray start --head`.") from error
    try:
        yield ray
    finally:
        ray.shutdown()


def cluster_has_gpus(address: str) -> bool:
    with _connected(address) as ray:
        return ray.cluster_resources().get("GPU", 0) > 0


def _run_on_ray(jobs: Sequence[Job], address: str) -> Iterator[tuple[Job, str | None]]:
    with _connected(address) as ray:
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


def run_jobs(jobs: Sequence[Job], ray_address: str | None = None) -> Outcomes:
    """Run those not yet finished. A failure is reported, and does not stop the rest."""
    todo, failures = [job for job in jobs if not _record(job).is_file()], {}
    say(f"{len(jobs) - len(todo)} of {len(jobs)} jobs are finished already.")
    finishing = (
        _run_on_ray(todo, ray_address) if ray_address and todo else ((job, _in_own_process(job)) for job in todo)
    )
    for count, (job, failure) in enumerate(finishing, 1):
        say(f"[{count}/{len(todo)}] {job.name}: {'done' if failure is None else f'failed: {failure}'}")
        if failure is not None:
            failures[job.name] = failure
    results = {job.name: json.loads(_record(job).read_text()) for job in jobs if job.name not in failures}
    return Outcomes(results, failures)
