"""What every service shares: settings, lifecycle, health, metrics, logs and trace context."""
