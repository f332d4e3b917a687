"""Several servers on one database: which judges a job, and how requests reach it."""
