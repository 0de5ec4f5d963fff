"""An S3-compatible server on loopback: SeaweedFS if it is installed, else moto's."""

import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

HOST = "127.0.0.1"


def run_s3_server(directory: Path) -> AbstractContextManager[str]:
    """Return a context manager that runs a server in `directory` and yields its endpoint URL."""
    return _run_seaweedfs(directory) if shutil.which("weed") else _run_moto()


@contextmanager
def _run_moto() -> Iterator[str]:
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    # Single-threaded, because moto's conditional writes are not atomic.
    server = make_server(HOST, 0, DomainDispatcherApplication(create_backend_app), threaded=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://{HOST}:{server.server_port}"
    server.shutdown()


@contextmanager
def _run_seaweedfs(directory: Path) -> Iterator[str]:
    port_options = [
        f"{service}.port{suffix}"
        for service in ("master", "volume", "filer", "s3")
        for suffix in ("", ".grpc")
    ]
    # All sockets stay open until the last is bound, so that the ports are distinct.
    with ExitStack() as sockets:
        ports = {
            name: sockets.enter_context(socket.create_server((HOST, 0))).getsockname()[1]
            for name in port_options
        }
    (directory / "s3.json").write_text(
        '{"identities": [{"name": "test", "actions": ["Admin"], '
        '"credentials": [{"accessKey": "test", "secretKey": "test"}]}]}'
    )
    command = [
        "weed", "server", "-s3", "-s3.config=s3.json", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}",
        f"-s3.ip.bind={HOST}", "-s3.port.iceberg=0", "-master.telemetry=false", "-volume.max=200",
        "-master.volumeSizeLimitMB=16", *(f"-{name}={port}" for name, port in ports.items()),
    ]  # fmt: skip
    with (
        (directory / "log").open("w") as log_file,
        subprocess.Popen(command, cwd=directory, stdout=log_file, stderr=log_file) as server,
    ):
        try:
            _wait_for_port(ports["s3.port"], server, directory / "log")
            yield f"http://{HOST}:{ports['s3.port']}"
        finally:
            server.kill()


def _wait_for_port(port: int, server: subprocess.Popen, log_path: Path) -> None:
    """Poll `port` for up to 60 seconds. Raise with the log if `server` exits or never listens."""
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex((HOST, port)) == 0:
                return
        if server.poll() is not None:
            break
        time.sleep(0.1)
    raise RuntimeError(f"SeaweedFS did not listen on port {port}: {log_path.read_text()[-2000:]}")
