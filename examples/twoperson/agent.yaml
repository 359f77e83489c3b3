# A refund above 20.00 needs two people from finance, neither of whom asked for it.
# docs/two-person-approval.md walks through it.
name: finance-desk
model: {provider: openai-compatible, name: scripted, base_url: "http://127.0.0.1:8787/v1"}
instructions: Help customers with their orders.
approvers: [group:support]

tools:
  - name: find_order
    description: Look an order up.
    effect: read_only
    input: {type: object, properties: {order: {type: integer}}, required: [order]}
    http: {method: GET, url: "http://127.0.0.1:8787/orders/{order}"}

  - name: refund
    description: Refund an amount, in cents, of an order.
    effect: irreversible
    approval:
      exclude_requester: true
      expires: 2d
      valid_for: 4h
      tiers:
        - {when: "args.cents > 2000", approvers: [group:finance], quorum: 2}
    input:
      type: object
      properties: {order: {type: integer}, cents: {type: integer, minimum: 1}}
      required: [order, cents]
      additionalProperties: false
    http: {method: POST, url: "http://127.0.0.1:8787/refunds"}
    preview:
      http: {url: "http://127.0.0.1:8787/orders/{order}"}
      show: "order {order}: {$found.paid_cents} cents paid, {$found.refunded_cents} refunded"
    reconcile:
      settle: 10s
      http: {url: "http://127.0.0.1:8787/refunds/{$key}"}
