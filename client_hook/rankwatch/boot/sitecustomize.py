"""Calls ``watch()`` in each Python process under ``rankwatch run``.

The command puts this folder on PYTHONPATH, so nothing else may live in it. Any Python may run this
file, however old: it keeps to syntax that all of them can parse.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
#: Never ranks, even where the cluster has set RANK for them, as Kubeflow does for each node.
_LAUNCHERS = ("torchrun", "accelerate", "deepspeed", "horovodrun")
_LAUNCHER_MODULES = ("torch.distributed.run", "torch.distributed.launch")


def _run_the_users_own():
    # type: () -> None
    """The job sees the path, and the ``sitecustomize``, that it would see without us."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)  # the import under way expects one


def _load(name, folder):
    # type: (str, str) -> None
    """Import one package by its folder, and put none of its neighbours on the path."""
    import importlib.util

    spec = importlib.util.spec_from_file_location(name, os.path.join(folder, "__init__.py"))
    if spec is None or spec.loader is None:
        raise ImportError("there is no package in " + folder)
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


def _forget(package):
    # type: (str) -> None
    """The hook keeps the modules that it holds; the job's own import starts afresh."""
    for name in list(sys.modules):
        if name.partition(".")[0] == package:
            del sys.modules[name]


def _import_the_link():
    # type: () -> None
    """With the job's own websockets if that will do, and otherwise with the command's."""
    try:
        if int(__import__("websockets.version").version.version.partition(".")[0]) >= 13:
            __import__("rankwatch.transport.websocket")
            return
    except (ImportError, AttributeError, ValueError):
        pass
    _forget("websockets")
    try:
        _load("websockets", os.environ["_RANKWATCH_WEBSOCKETS"])
        __import__("rankwatch.transport.websocket")
    finally:
        _forget("websockets")


def _give_way(imported):
    # type: (set[str]) -> None
    """A ``secrets.py`` beside the script comes first, though its folder is not on the path yet."""
    script = sys.argv[0] if getattr(sys, "argv", None) else ""
    folder = os.path.dirname(os.path.realpath(script)) if os.path.isfile(script) else "."
    if "--multiprocessing-fork" in sys.argv:
        folder = os.environ.get("_RANKWATCH_SCRIPT_FOLDER", folder)
    os.environ["_RANKWATCH_SCRIPT_FOLDER"] = folder
    try:
        beside = set(os.listdir(folder))
    except OSError:
        return
    for name in imported.difference(sys.builtin_module_names, ["rankwatch"]):
        is_package = name in beside and os.path.isfile(os.path.join(folder, name, "__init__.py"))
        if is_package or name + ".py" in beside:
            _forget(name)


def _explain(reason):
    # type: (str) -> None
    """Once for the whole command, and never from a watched process's helper."""
    if "_RANKWATCH_OWNER" in os.environ:
        return
    try:
        os.mkdir(os.path.join(os.environ["_RANKWATCH_ROSTER"], "explained"))
        line = "[rankwatch] not watching " + sys.executable + ": " + reason + ". The job goes on.\n"
        os.write(2, line.encode("utf-8", "replace"))
    except (OSError, KeyError):
        pass


def _is_never_a_rank():
    # type: () -> bool
    argv = getattr(sys, "argv", None) or [""]
    # What follows -m or -c is missing from argv. Before Python 3.10 it cannot be had.
    what = "".join(getattr(sys, "orig_argv", [])[-len(argv) :][:1])
    return (
        os.path.basename(argv[0]) in _LAUNCHERS
        or what in _LAUNCHER_MODULES
        or what.startswith("from multiprocessing.resource_tracker ")
    )


def _watch():
    # type: () -> None
    if _is_never_a_rank():
        return
    if tuple(sys.version_info) < (3, 9):
        _explain("the hook needs Python 3.9 or later")
        return
    before = set(sys.modules)
    try:
        if "rankwatch" not in sys.modules:
            _load("rankwatch", os.path.dirname(_HERE))
        _import_the_link()
        sys.modules["rankwatch"].watch()
        _give_way(set(sys.modules) - before)
    except Exception as error:
        _explain("run `pip install rankwatch-hook` there (" + repr(error) + ")")


try:
    _run_the_users_own()
finally:
    _watch()
