import os
from pathlib import Path

import pipelines

# Without this file Ray asks cloud metadata addresses where it runs, even with statistics off.
Path("ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
os.environ["HOME"] = os.getcwd()
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system: bind to loopback

import ray  # noqa: E402  (it reads those as it is imported)

ray.init("local", num_cpus=1, include_dashboard=False, object_store_memory=100 << 20)
Path("job.yaml").write_text("""
source: {type: synthetic, size: 3}
loader: {batch_size: 2, mode: ray, progress: false}
""")

with pipelines.load("job.yaml") as loader:
    rows = [batch["value"].tolist() for batch in loader]
    assert loader.stats()["mode_reason"] == "1 running on 1 node"
assert rows == [[0, 1], [2]], rows
