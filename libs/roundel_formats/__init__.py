"""The formats that Roundel reads and writes: run exports, signed checkpoints, bundle archives, cron lines."""
