"""What the commands share in showing things to a person, and in asking them."""
