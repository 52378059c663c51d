import os
import signal

import pytest

from tests.helpers import ROOT, python, write

# Stands in for a library that the package imports, and for Ctrl-C pressed at that moment.
INTERRUPTING = "import signal; signal.raise_signal(signal.SIGINT)"
CONSOLE_SCRIPT = "from pipelines.cli import main\nmain()"


def interrupted(*arguments):
    write("first/numpy.py", INTERRUPTING)
    return python(
        *arguments,
        env={"PYTHONPATH": os.pathsep.join(["first", str(ROOT)])},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@pytest.mark.parametrize("command", [["bin/pipelines"], ["-um", "pipelines"], [ROOT / "run.py"]])
def test_ctrl_c_during_the_commands_imports_exits_with_130(command):
    write("bin/pipelines", CONSOLE_SCRIPT)
    result = interrupted(*command, "dataset=en_hi")
    assert (result.returncode, result.stderr) == (130, "Interrupted.\n")


def test_another_program_gets_its_keyboard_interrupt():
    script = "try:\n    import pipelines\nexcept KeyboardInterrupt:\n    print('mine')"
    assert interrupted(write("run.py", script), "pipelines").stdout == "mine\n"
