"""Joins a Ray cluster that is running. Left to itself, Ray would start one."""

import gc
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import ray

from pipelines.core.errors import ConfigError, first_line
from pipelines.system.forking import in_forked_child

_SECONDS_TO_ANSWER = 10.0
_FIX = (
    "Start one with `ray start --head`, and set RAY_ADDRESS to its HOST:PORT or call ray.init() "
    "first. To load on this machine, pass loader.mode=auto."
)
_joined_by: int | None = None


def connection() -> str | None:
    """Names this process's connection, if it has one. Actors do not outlive it."""
    return str(ray.get_runtime_context().get_job_id()) if ray.is_initialized() else None


def connect() -> None:
    global _joined_by
    if not ray.is_initialized():
        _join(os.environ.get("RAY_ADDRESS", ""))
    elif _joined_by not in (None, os.getpid()):
        raise ConfigError(
            "loader.mode is ray, but this process was forked from one that uses Ray, which Ray "
            "does not allow.\nStart the ranks with torchrun or by spawning."
        )
    if _joined_by is None:
        # A child that collects one of Ray's objects writes to its parent's connection, which then
        # hangs. Streams, other loaders and the comparison of a first batch all fork.
        in_forked_child(gc.freeze)
    _joined_by = os.getpid()


def _join(address: str) -> None:
    if address in ("", "local"):
        raise ConfigError(f"loader.mode is ray, but there is no Ray cluster to join.\n{_FIX}")
    try:
        _require_answer(address)
        with _keeping_sigterm():
            ray.init(address, logging_level="warning")
    except (OSError, ValueError, RuntimeError) as error:
        raise ConfigError(
            f"loader.mode is ray, but no Ray cluster can be joined at RAY_ADDRESS={address}: "
            f"{first_line(str(error)).rstrip('.')}.\n{_FIX}"
        ) from error


def _require_answer(address: str) -> None:
    """Ray would go on trying for many minutes."""
    if address == "auto":
        from ray._private.services import canonicalize_bootstrap_address

        address = canonicalize_bootstrap_address(address) or address
    place = urlsplit(address if "://" in address else f"//{address}")
    if place.scheme == "ray":
        raise ValueError("Ray Client is not supported, since the trainer must be on a node")
    if place.scheme or not (place.hostname and place.port):
        raise ValueError("it is not the HOST:PORT of a head node")
    socket.create_connection((place.hostname, place.port), _SECONDS_TO_ANSWER).close()


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray would replace the handler with which a trainer saves a checkpoint before it ends."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            with suppress(ValueError):
                signal.signal(signal.SIGTERM, handler)
