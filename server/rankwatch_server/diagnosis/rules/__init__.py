"""The conditions of each kind of alert. A rule's words are in ``text/``, under the same name."""
