"""Where a job runs: inline, on threads, in processes or on a cluster. Batches keep their order."""
