"""The `Sweeper`: engines and their fallbacks, tasks, and the limits on a job's cost."""
