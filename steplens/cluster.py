"""The workers of a Dask cluster, as an executor."""

import logging
import pickle
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any

from steplens.errors import InputError, missing_extra
from steplens.parallel import Map, WorkerError, ordered
from steplens.text import one_line
from steplens.version import code_version

_WAIT_SECONDS = 10


@contextmanager
def cluster_map(address: str) -> Iterator[Map]:
    """A map over the cluster whose scheduler is at `address`. Dask gives a lost worker's tasks to the others."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise missing_extra("--cluster", "cluster") from None

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    cluster = f"The cluster at {one_line(address)}"
    try:
        client = Client(address, timeout=_WAIT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"{cluster} can't be reached: {one_line(str(error))}") from error

    def map_(work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        try:
            yield from on_workers(partial(_task, code_version()), (pickle.dumps((work, item)) for item in items))
        except ImportError as error:
            raise WorkerError(f"{cluster} needs steplens on its scheduler and on each worker: {error}") from error
        except KilledWorker as error:
            raise WorkerError(f"{cluster} lost several workers to one run, perhaps for lack of memory.") from error
        except CancelledError as error:
            raise WorkerError(f"{cluster} dropped the work. Its scheduler's log says why.") from error

    with client:
        try:
            client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        except TimeoutError:
            raise InputError(f"{cluster} has no workers.") from None
        on_workers = ordered(client.get_executor(pure=False), sum(client.nthreads().values()))  # type: ignore[no-untyped-call]
        yield map_


def _task(version: str, sent: bytes) -> Any:
    """The work comes as bytes, since a store in it would be opened by the scheduler too."""
    if version != code_version():
        raise WorkerError("A worker has another version of steplens or genai-prices, so its figures could differ.")
    work, item = pickle.loads(sent)
    return work(item)
