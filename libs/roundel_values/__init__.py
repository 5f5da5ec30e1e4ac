"""Functions on plain values: JSON, text, bytes and durations. None of them knows a schema, or does IO."""
