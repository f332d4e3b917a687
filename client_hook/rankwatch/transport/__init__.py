"""From a message to the server's socket."""
