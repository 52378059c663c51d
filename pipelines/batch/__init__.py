"""What a job does with one step: read, skip, pack rows, collate and deliver."""
