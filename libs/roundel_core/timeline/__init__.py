"""The log told for readers: frames, and a run as it was at any event."""
