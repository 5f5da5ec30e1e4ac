"""The bundles that come with Roundel, one a folder."""
