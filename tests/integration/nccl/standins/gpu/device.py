"""Streams, events and graphs, after "Asynchronous Concurrent Execution" in CUDA's guide.

A stream is a thread that runs its kernels in order, and a kernel is any function.
"""

import _thread
import contextlib
import ctypes
import queue
import threading
import time

import torch

#: A launch blocks the CPU once about this many are unfinished.
QUEUE_DEPTH = 1024

_libc = ctypes.CDLL(None)
_streams = []
_capture = None
#: Any call to CUDA's runtime makes one, on the calling thread's device.
has_context = False


class Stream:
    def __init__(self, *_, **__):
        self._kernels = queue.SimpleQueue()
        _streams.append(self)
        threading.Thread(target=self._run, name="stream", daemon=True).start()

    def _run(self):
        while True:
            self._kernels.get()()

    def launch(self, kernel):
        if _capture is not None:
            _capture.append(kernel)
            return
        if self._kernels.qsize() >= QUEUE_DEPTH:
            self.synchronize()
        self._kernels.put(kernel)

    def record_event(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        if event is not None and _capture is None:
            self.launch(event.reached.wait)

    def wait_stream(self, other):
        self.wait_event(other.record_event())

    def synchronize(self):
        """Spins without the GIL: ``cudaDeviceScheduleAuto``, with fewer contexts than cores."""
        lock = ctypes.c_int()
        _libc.pthread_spin_init(ctypes.byref(lock), 0)
        _libc.pthread_spin_lock(ctypes.byref(lock))
        self._kernels.put(lambda: _libc.pthread_spin_unlock(ctypes.byref(lock)))
        _libc.pthread_spin_lock(ctypes.byref(lock))


class Event:
    """One that was never recorded counts as reached (``cudaEventQuery``)."""

    def __init__(self, *_, **__):
        self.reached = threading.Event()
        self.reached.set()

    def record(self, stream=None):
        self.reached = threading.Event()
        (stream or current_stream()).launch(self.reached.set)

    def query(self):
        return self.reached.is_set()

    def wait(self, stream=None):
        (stream or current_stream()).wait_event(self)

    def synchronize(self):
        self.reached.wait()


class Graph:
    """Launches under capture are kept, not run. A replay launches them all at once."""

    def capture_begin(self):
        global _capture
        _capture = self._kernels = []

    def capture_end(self):
        global _capture
        _capture = None

    def replay(self):
        launch(lambda: [kernel() for kernel in self._kernels])


_current = Stream()


def current_stream(device=None):
    return _current


@contextlib.contextmanager
def stream(chosen):
    global _current
    before, _current = _current, chosen or _current
    try:
        yield
    finally:
        _current = before


def is_capturing():
    return _capture is not None


def launch(kernel):
    _current.launch(kernel)


def compute(seconds):
    launch(lambda: time.sleep(seconds))


def stop():
    """A kernel that never ends."""
    launch(threading.Event().wait)


def synchronize(device=None):
    """As ``.item()`` does, wait for the current stream."""
    _current.synchronize()


def _ask_cuda():
    global has_context
    has_context = True
    return _current


def install():
    """FSDP2 asks the mesh's device module for its streams."""
    torch.cpu.Stream, torch.cpu.Event = Stream, Event
    torch.cpu.current_stream, torch.cpu.stream = current_stream, stream
    torch.cuda.CUDAGraph, torch.cuda.current_stream = Graph, _ask_cuda
    engine = torch.autograd.Variable._execution_engine
    torch.autograd.Variable._execution_engine = _Engine(engine)


class _Engine:
    """A device's backward pass runs on a native thread (``Engine::thread_init`` in autograd)."""

    def __init__(self, engine):
        self._engine, self._tasks = engine, queue.SimpleQueue()
        _thread.start_new_thread(self._run, ())

    def __getattr__(self, name):
        return getattr(self._engine, name)

    def _run(self):
        set_thread_name = 15
        _libc.prctl(set_thread_name, b"pt_autograd_0")
        while True:
            args, kwargs, results = self._tasks.get()
            try:
                results.put((self._engine.run_backward(*args, **kwargs), None))
            except BaseException as error:
                results.put((None, error))

    def run_backward(self, *args, **kwargs):
        results = queue.SimpleQueue()
        self._tasks.put((args, kwargs, results))
        result, error = results.get()
        if error is not None:
            raise error
        return result
