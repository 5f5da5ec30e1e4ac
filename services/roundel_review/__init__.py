"""The review service: the inbox of questions for people. It counts votes, expires reviews, and sends verdicts."""
