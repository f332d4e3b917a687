"""Each module is a training script. Its docstring is its entry in ``rankwatch demo --list``."""
