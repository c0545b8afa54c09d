# The draft for logs.jsonl, after the shop has added its own rules. The conversations are made up.
version: 1
revision: 1
consequences: {none: 0, low: 1, high: 50}
routes:
  human: {cost: 2, timeout: 24h}
families:
  default: {consequence: none}
  answer: {consequence: low}
audit_seed: "choose-your-own"
agents:
  desk: {}
actions:
  get_order: {consequence: none}
  # The rule below is enough for a refund, so it needs no trust.
  refund: {consequence: low}
  close_account: {consequence: high}
facts:
  order: {from: get_order, same: [order_id], actions: [refund]}
grants:
  - {id: look-up, agent: desk, action: get_order}
  - id: refund-what-was-paid
    agent: desk
    action: refund
    when:
      - {argument: amount, max: {fact: order.total}}
denials:
  - {id: accounts-stay-open, action: close_account}
