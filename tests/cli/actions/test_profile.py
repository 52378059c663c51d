import json
from pathlib import Path

from tests.support.command_line import Page


def test_a_profile_writes_a_page_and_a_trace(act, virtual_time):
    arguments = (
        "source=synthetic",
        "source.delay=0.0005",
        "loader.workers=3",
        "action.max_batches=12",
    )
    output = act("action=profile", *arguments, "action.step_time=0.001", "action.out=out/p.html")
    assert "bottleneck is reading" in " ".join(output.split())
    page = Page("out/p.html")
    assert all(lane in page.text for lane in ("training loop", "worker 1", "worker 3"))
    assert not page.links
    events = json.loads(Path("out/p.trace.json").read_text())["traceEvents"]
    reads = [event for event in events if event["name"] == "read"]
    assert len(reads) == 13
    assert min(event["dur"] for event in reads) >= 16_000
    assert len({event["tid"] for event in reads}) == 3
    assert {"wait", "training step", "collate"} <= {event["name"] for event in events}
