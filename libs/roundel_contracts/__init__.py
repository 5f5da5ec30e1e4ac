"""The schemas of all that Roundel stores, sends and serves. `proto/` is generated from them."""
