"""Looks at a user's files, and drafts a commented config for them: `pipelines init`."""
