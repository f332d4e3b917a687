"""The rankwatch server: takes the ranks' reports, judges each run, and shows the verdict."""

from importlib.util import find_spec

if not getattr(find_spec("rankwatch"), "origin", None):
    raise SystemExit(
        "rankwatch: its hook's files are missing, as after `pip uninstall rankwatch-hook`, which "
        "shares them. Install rankwatch again, with `pip install --force-reinstall --no-deps`."
    )
