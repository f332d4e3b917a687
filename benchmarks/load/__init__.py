"""One server under the load generator, with a dashboard open."""
