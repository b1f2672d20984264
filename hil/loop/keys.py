"""CURVE keys: making them, loading them, and deciding when they are required."""

import ipaddress
import os
import re
from collections.abc import Iterable
from pathlib import Path

import zmq
import zmq.auth
from zmq.utils import z85

from ..config import Config
from ..config.checks import RESERVED_NAMES
from ..errors import InputError
from ..traces.files import make_folder, sync

CONTROLLER = "controller"
KEY_BYTES = 32
ENDPOINT = re.compile(r"tcp://(?P<host>\[[0-9a-f:.]+\]|[a-z0-9_.-]+|\*):(?P<port>\d{1,5})", re.I)


def checked_endpoint(config: Config) -> str:
    """`loop.endpoint` as ZeroMQ takes it; refused if it leaves this host without keys."""
    match = ENDPOINT.fullmatch(config.loop.endpoint.strip())
    if not match or int(match["port"]) > 65535:
        raise config.error("loop.endpoint", "write tcp://HOST:PORT, such as tcp://127.0.0.1:5757")
    host = "127.0.0.1" if match["host"].lower() == "localhost" else match["host"]
    if config.loop.keys is None and not _is_loopback(host):
        raise config.error(
            "loop.endpoint",
            f"{host} is not loopback, so it needs keys: run `beamloop keys CONFIG --out keys`, "
            'then set loop.keys = "keys"',
        )
    return f"tcp://{host}:{match['port']}"


def peer_names(config: Config) -> list[str]:
    return [*(node.name for node in config.nodes), *RESERVED_NAMES]


def make_keys(folder: Path, names: Iterable[str]) -> list[str]:
    """Make a key pair for each name that has none; returns those names."""
    new = [name for name in names if not any(folder.glob(f"{name}.key*"))]
    # The files are private from their first byte, not from a later chmod.
    umask = os.umask(0o077)
    try:
        make_folder(folder)
        for name in new:
            for path in zmq.auth.create_certificates(folder, name):
                sync(Path(path))
        sync(folder)
    except OSError as error:
        raise InputError(f"cannot write keys to {folder}: {error.strerror}") from None
    finally:
        os.umask(umask)
    return new


def public_key(folder: Path, name: str) -> bytes:
    return _load(folder / f"{name}.key")[0]


def key_pair(folder: Path, name: str) -> tuple[bytes, bytes]:
    """The public and the secret key."""
    path = folder / f"{name}.key_secret"
    public, secret = _load(path)
    if secret is None:
        raise InputError(f"{path} holds no secret key; copy it again from `beamloop keys`")
    if path.stat().st_mode & 0o077:
        raise InputError(f"{path} can be read by other users; run `chmod 600` on it")
    return public, secret


def allow_list(folder: Path, names: Iterable[str]) -> dict[bytes, str]:
    """The owner of each public key in `folder`. Deleting a `.key` file revokes it."""
    owners: dict[bytes, str] = {}
    for name in names:
        if name != CONTROLLER and (folder / f"{name}.key").exists():
            owner = owners.setdefault(public_key(folder, name), name)
            if owner != name:
                raise InputError(f"{folder}: {owner} and {name} share a key; give each its own")
    return owners


def _load(path: Path) -> tuple[bytes, bytes | None]:
    if not path.is_file():
        raise InputError(f"{path} is missing; copy it from the folder that `beamloop keys` made")
    try:
        pair = zmq.auth.load_certificate(path)
        if all(len(z85.decode(key)) == KEY_BYTES for key in pair if key is not None):
            return pair
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except Exception:
        # z85 raises several kinds, and their texts may quote the key.
        pass
    raise InputError(f"{path} is not a key file; copy it again from `beamloop keys`")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False
