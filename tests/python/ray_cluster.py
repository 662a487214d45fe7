"""A real Ray cluster of two nodes, on loopback. As a program, it prints its address and lasts until its input ends."""

import contextlib
import os
import subprocess
import sys
import tempfile

# With clusters "off", Ray takes 127.0.0.1 for its own address rather than ask for the route to a public one.
ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "disabled"}


@contextlib.contextmanager
def ray_cluster(environment=None, nodes=2):
    """Gives the address, and the variables that a driver needs. Workers get `environment`, and a cache of their own."""
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as folder:
        variables = {**ENVIRONMENT, "RAY_TMPDIR": folder}
        with subprocess.Popen(
            [sys.executable, __file__, str(nodes)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=folder,
            env={**os.environ, **variables, "XDG_CACHE_HOME": folder, **(environment or {})},
        ) as head:
            address = head.stdout.readline().strip()
            assert address.startswith("127.0.0.1:"), address
            yield address, {**variables, "STEPSCOPE_PYTHON": sys.executable}


def main():
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # Even with no dashboard and no statistics, this server asks the clouds' metadata services where it runs.
    Node.start_api_server = lambda *_, **__: None
    cluster = Cluster(enable_token_auth=False)
    for _ in range(int(sys.argv[1])):
        cluster.add_node(
            node_ip_address="127.0.0.1",
            num_cpus=1,
            object_store_memory=80 << 20,
            include_dashboard=False,
            include_log_monitor=False,
            no_monitor=True,
        )
    print(cluster.address, flush=True)
    sys.stdin.read()
    cluster.shutdown()


if __name__ == "__main__":
    main()
