from roundel_formats.hash_chain import ChainVerifier


def first_broken(records):
    """The `seq` at which a stream's chain fails to verify, if it does."""
    verifier = ChainVerifier("")
    all(map(verifier.take, records))
    return verifier.verification().first_bad
