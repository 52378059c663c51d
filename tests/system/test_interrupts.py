from tests.helpers import python, succeeded

SCRIPT = """
import signal, time, weakref
import pipelines

class Batch:
    pass

signal.signal(signal.SIGINT, signal.default_int_handler)
next(iter(pipelines.build({"source": {"type": "synthetic"}})))
try:
    weakref.finalize(Batch(), signal.raise_signal, signal.SIGINT)
    time.sleep(60)
except KeyboardInterrupt:
    print("interrupted")
"""


def test_ctrl_c_inside_a_finaliser_reaches_the_training_loop():
    result = python("-c", SCRIPT)
    assert (succeeded(result), result.stderr) == ("interrupted\n", "")
