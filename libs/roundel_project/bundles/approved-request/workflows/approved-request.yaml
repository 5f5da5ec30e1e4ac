description: Takes `what` and `amount`. Up to 100 passes; anything else needs two people besides the requester.
nodes:
  - {id: start, type: trigger}
  - {id: small, type: condition, when: {input.amount: {$gte: 0, $lte: 100}}}
  - id: ask
    type: review
    review: "Approve ${input.amount} for ${input.what}?"
    policy: {quorum: 2, exclude_requester: true, timeout_seconds: 259200}
  - {id: approved, type: output, value: {approved: true, what: "${input.what}", amount: "${input.amount}"}}
edges:
  - {from: start, to: small}
  - {from: small, to: approved, when: true}
  - {from: small, to: ask, when: false}
  - {from: ask, to: approved}
