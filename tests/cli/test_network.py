"""A run over CURVE between hosts: network namespaces made here, joined by a bridge."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from benchmarks.watching import wait_for, wait_serving

CONFIG = """
extends = "street"
[run]
agent = "tracker"
realtime = true
slots = 100000
[loop]
endpoint = "tcp://10.57.0.1:5757"
keys = "keys"
reply_timeout_s = 0.3
"""
# A controller that heard this would answer that the wire format is not its own.
PLAIN_PEER = """
import zmq
peer = zmq.Context().socket(zmq.DEALER)
peer.linger = 0
peer.connect("tcp://10.57.0.1:5757")
peer.send(b"BL9H")
print(peer.poll(1000))
"""


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)


@pytest.fixture
def hosts():
    """The controller's namespace and two for nodes. None has a route to anywhere else."""
    names = [f"beamloop-{os.getpid()}-{number}" for number in range(3)]
    if subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode:
        pytest.skip("needs the right to make network namespaces")
    try:
        ip("-n", names[0], "link", "add", "lab", "up", "type", "bridge")
        ip("-n", names[0], "address", "add", "10.57.0.1/24", "dev", "lab")
        for number, name in enumerate(names[1:], 2):
            ip("netns", "add", name)
            cable = "type", "veth", "peer", "cable", "netns", name
            ip("-n", names[0], "link", "add", f"port{number}", *cable)
            ip("-n", names[0], "link", "set", f"port{number}", "master", "lab", "up")
            ip("-n", name, "address", "add", f"10.57.0.{number}/24", "dev", "cable")
            ip("-n", name, "link", "set", "cable", "up")
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


def test_a_run_over_curve_refuses_strangers_and_goes_on_through_a_partition(
    hosts, spawn, beamloop, tmp_path
):
    def on(host, command, *arguments):
        return spawn(command, "lab.toml", *arguments, prefix=["ip", "netns", "exec", hosts[host]])

    (tmp_path / "lab.toml").write_text(CONFIG)
    run, keys = tmp_path / "run", tmp_path / "keys"
    beamloop("keys", "lab.toml")
    beamloop("keys", "lab.toml", "--out", "unknown")
    shutil.copy(keys / "controller.key", tmp_path / "unknown")
    shutil.copytree(keys, tmp_path / "borrowed")
    shutil.copy(keys / "bs0.key_secret", tmp_path / "borrowed/bs3.key_secret")

    controller = on(0, "controller", "--out", run)
    on(1, "node", "--name", "bs0", "--name", "bs1", "--name", "bs2")
    unknown = on(2, "node", "--name", "bs3", "--keys", "unknown")
    wait_for(lambda: "key is not allowed" in controller.stderr.readline())
    unknown.kill()
    wrong_name = on(2, "node", "--name", "bs3", "--keys", "borrowed")
    assert "it holds the key of bs0" in wrong_name.communicate()[1]
    (tmp_path / "plain.toml").write_text(CONFIG.replace('keys = "keys"', ""))
    plain = spawn("node", "plain.toml", "--name", "bs3", prefix=["ip", "netns", "exec", hosts[2]])
    assert "needs keys" in plain.communicate()[1]
    heard = subprocess.check_output(
        ["ip", "netns", "exec", hosts[2], sys.executable, "-c", PLAIN_PEER]
    )
    assert heard == b"0\n"
    assert not run.exists()

    on(2, "node", "--name", "bs3")
    wait_serving(run, 4)
    # Off the bridge, packets vanish without a word to either end.
    ip("-n", hosts[0], "link", "set", "port3", "nomaster")
    for _ in range(20):
        wait_serving(run, 3)
    ip("-n", hosts[0], "link", "set", "port3", "master", "lab")
    wait_serving(run, 4)
    controller.terminate()
    assert controller.wait() == 0

    assert json.loads((run / "summary.json").read_text())["outages"]["bs3"] >= 1
    beamloop("verify", run)
    stored = b"".join(path.read_bytes() for path in run.iterdir() if path.is_file())
    for path in keys.glob("*.key_secret"):
        assert path.read_bytes().partition(b'secret-key = "')[2][:40] not in stored
