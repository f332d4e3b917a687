"""The REST routes, the two WebSockets and the dashboard's files."""
