"""Running a job: options, limits, threads, clusters, progress and notes."""
