"""The parts of `Client`, generated from those of `AsyncClient`."""
