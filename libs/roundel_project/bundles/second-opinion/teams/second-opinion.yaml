description: Argues for and against a proposal, and then weighs the two.
strategy: sequential
members:
  - id: cases
    strategy: parallel
    members:
      - {id: for, agent: proposal-advocate}
      - {id: against, agent: proposal-sceptic}
  - agent: proposal-arbiter
