import threading

from nightmesh.testing.night import APPEND
from nightmesh.testing.scripted_model import says, shell


class PausingModel:
    """Appends a line for each item, and holds its answer once the third has been written."""

    def __init__(self):
        self.appended = 0
        self.reached = threading.Event()
        self.released = threading.Event()

    def __call__(self, request):
        if request["messages"][-1]["role"] != "tool":
            return shell(APPEND)
        self.appended += 1
        if self.appended == 3:
            self.reached.set()
            self.released.wait(120)
        return says("Done.")
