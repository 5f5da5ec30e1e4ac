"""The generated schemas. This file keeps the `proto` of an installed package from hiding `generate`."""
