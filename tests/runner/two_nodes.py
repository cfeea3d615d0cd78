"""A Ray cluster of two nodes on loopback, run as a script by test_cluster.py.

It prints its address. A line on standard input kills the second node outright, and the end of input stops the rest.
"""

import sys
from unittest import mock

from ray._private.node import Node
from ray.cluster_utils import Cluster

# Even with the dashboard and usage statistics off, a head starts an API server that asks the cloud metadata addresses
# where it is running. Ray has no switch for that, and nothing here needs the server.
with mock.patch.object(Node, "start_api_server"):
    options = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "include_log_monitor": False}
    cluster = Cluster(enable_token_auth=False)
    timeouts = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000, "health_check_failure_threshold": 3}
    cluster.add_node(**options, include_dashboard=False, no_monitor=True, _system_config=timeouts)
    second = cluster.add_node(**options)
try:
    print("address", cluster.address, flush=True)
    if sys.stdin.readline():
        cluster.remove_node(second, allow_graceful=False)
        print("killed", flush=True)
        sys.stdin.read()
finally:
    cluster.shutdown()
