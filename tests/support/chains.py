from roundel_contracts.verifying import Verifier


def first_broken(records):
    """The `seq` at which a stream's chain fails to verify, if it does."""
    verifier = Verifier("")
    all(map(verifier.take, records))
    return verifier.verification().first_bad
