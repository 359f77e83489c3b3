# The agent that docker-compose.yml runs, unless ONCEWARD_AGENT names another file.
# It talks to the sample shop and the scripted model.
name: support
approvers: [lead]       # "starter keys new lead" makes that key
gateways: [gateway]     # the worker's gateway may sign for people whom it has verified

model: {provider: openai-compatible, name: scripted, base_url: "http://127.0.0.1:8787/v1"}
instructions: Help customers with their orders. Look an order up before you refund it.

tools:
  - name: find_order
    description: Look an order up by its number.
    effect: read_only
    input: {type: object, properties: {order: {type: integer}}, required: [order]}
    http: {method: GET, url: "http://127.0.0.1:8787/orders/{order}"}

  - name: refund
    description: Refund an amount, in cents, of an order.
    effect: irreversible
    approval: {when: "args.cents > 2000"}
    input: {type: object, properties: {order: {type: integer}, cents: {type: integer}}, required: [order, cents]}
    http: {method: POST, url: "http://127.0.0.1:8787/refunds"}
    reconcile:
      settle: 10s
      http: {url: "http://127.0.0.1:8787/refunds/{$key}"}
