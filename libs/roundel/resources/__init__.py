"""The parts of a client, such as `client.documents`. Each has a sync and an async form over the same requests."""
