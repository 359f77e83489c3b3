# An Onceward agent. "starter check" checks this file, and docs/agent-file.md
# describes every field.
#
# As it stands it talks to the shop and the scripted model that
# "starter demo --serve" runs. Point it at your own model server and service.
name: support

model:
  provider: openai-compatible
  name: scripted                        # for Ollama, a model such as qwen3
  base_url: http://127.0.0.1:8787/v1    # for Ollama, http://localhost:11434/v1

instructions: >-
  You help a shop's customers with their orders. Look an order up before you
  refund it, and say only what the tools report.

tools:
  - name: find_order
    description: Look an order up by its number.
    effect: read_only                   # changes nothing, so it is retried freely
    input:
      type: object
      properties:
        order: {type: integer}
      required: [order]
      additionalProperties: false
    http: {method: GET, url: "http://127.0.0.1:8787/orders/{order}"}

  - name: refund
    description: Refund an amount, in cents, of an order.
    effect: irreversible                # sent once, and never again on a guess
    approval: {when: "args.cents > 2000", expires: 24h}
    business_key: [order]
    input:
      type: object
      properties:
        order: {type: integer}
        cents: {type: integer, minimum: 1}
      required: [order, cents]
      additionalProperties: false
    http:
      method: POST                      # the arguments are the body; the key is in Idempotency-Key
      url: http://127.0.0.1:8787/refunds
    preview:                            # what the approver sees; checked again before the call
      http: {url: "http://127.0.0.1:8787/orders/{order}"}
      show: "order {order}, a {$found.item}: {$found.paid_cents} cents paid, {$found.refunded_cents} refunded"
    reconcile:                          # if the answer is lost: 200 applied, 404 not applied
      settle: 10s
      http: {url: "http://127.0.0.1:8787/refunds/{$key}"}
    undo: {tool: void_refund, arguments: {id: "{$output.id}"}}

  - name: void_refund
    description: Take a refund back.
    effect: idempotent
    hidden: true                        # only "starter undo" calls it
    approval: always
    input:
      type: object
      properties:
        id: {type: string}
      required: [id]
    http: {method: DELETE, url: "http://127.0.0.1:8787/refunds/{id}"}
