"""The inbox of questions for people. It takes their votes, keeps time, and sends each run one verdict."""
