"""A package, so that the one deployment of these tests ends with them."""
