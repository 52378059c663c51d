"""Where a job runs: inline, on threads or in processes. Batches keep their order."""
