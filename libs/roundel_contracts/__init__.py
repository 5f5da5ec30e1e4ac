"""What Roundel's parts say to each other and to their users. `proto/` is generated from here."""
