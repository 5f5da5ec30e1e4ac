import os

os.environ["STRIPE_WEBHOOK_SECRET"] = "whsec_for_the_tests"  # Before the fixture starts Roundel, which inherits it.
