"""The first code of every Python process under `stepscope record`. It loads the agent and then steps aside."""

import os
import sys

TYPE_CHECKING = False  # importing typing would slow every process down
if TYPE_CHECKING:
    from types import ModuleType


def _attach(folder: str) -> None:
    # The agent needs Python 3.8, and a job may run an older one for some helper.
    if sys.version_info < (3, 8) or "_stepscope_agent" in sys.modules:
        return
    try:
        attachment = __import__("_stepscope_agent.attachment").attachment
        attachment.Attachment(os.path.dirname(folder), from_process_start=True).attach()
    except Exception as error:
        sys.stderr.write("stepscope: warning: the agent could not load (%r); the job goes on\n" % error)  # noqa: UP031


def _chain(this: "ModuleType") -> None:
    """Python runs only the first sitecustomize on its path, so run the one that this one hid."""
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


def _start() -> None:
    # PYTHONPATH has a link to a folder whose path holds a colon. The link lasts only as long as the recorder.
    listed = os.path.dirname(os.path.abspath(__file__))
    folder = os.path.realpath(listed)
    sys.path.insert(0, folder)
    _attach(folder)
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) not in (listed, folder)]
    _chain(sys.modules.pop("sitecustomize"))


if __name__ == "sitecustomize":
    _start()
