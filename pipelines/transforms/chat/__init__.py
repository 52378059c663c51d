"""The `chat` transform: from the messages of a conversation to ids and labels."""
