hooks:
  disputes:                             # POST /v1/hooks/disputes
    verify: stripe
    secret: STRIPE_WEBHOOK_SECRET
    when: {body.type: charge.dispute.created}
    start: dispute
    input: "${body.data.object}"
  refunds:                              # POST /v1/hooks/refunds
    verify: stripe
    secret: STRIPE_WEBHOOK_SECRET
    when: {body.type: refund.updated, body.data.object.status: {$in: [succeeded, failed, canceled]}}
    signal: refund.ended
    key: "${body.data.object.id}"
    input: "${body.data.object}"

permissions:
  tools: {post_entry: allow, refund: allow, remind: allow}
  rules:
    - tool: refund
      when: {arguments.cents: {$gt: 10000}}
      action: ask
      review: {quorum: 2}

models:
  # Needs no key: it goes by the carrier's word. With a real model's key in .env, delete this section.
  default:
    provider: rules
    rules:
      - when: {first.text: {$contains: lost in transit}}
        text: '{"refund": true, "reason": "The carrier lost the parcel."}'
      - text: '{"refund": false, "reason": "Nothing shows that the parcel was lost."}'
