# yaml-language-server: $schema=policy.schema.json
#
# Check it:  gate policy check policy.yaml
# Test it:   gate policy test policy.tests.yaml --policy policy.yaml
version: 1

# Raise this with every change. A running gate never goes back to a lower revision.
revision: 1

# The loss of one wrong release, in any unit. The routes' costs are in the same unit.
consequences: {low: 1, medium: 10, high: 50}

# List only the routes that somebody serves. Work that needs a missing `human` is declined.
routes:
  human: {cost: 2, timeout: 24h}
  # retrieve: {cost: 0.2, timeout: 30s}
  # verify: {cost: 0.5, timeout: 2m}

# Kinds of task, each with its lowest level. A missing or unlisted family gets the highest.
families:
  faq: {consequence: low}
  billing: {consequence: medium}

# An unlisted agent is declined. `gate keys new assistant.key` prints a key to put here.
agents:
  assistant: {}
  # assistant: {keys: ["ed25519:..."]}

# An unlisted action goes to a person, and so does an irreversible one.
actions:
  find_invoice: {consequence: low}
  issue_credit: {consequence: low}
  erase_customer: {consequence: high, irreversible: true, approvals: 2}

# Only an action that a grant covers can be released without a person, however sure the agent is.
grants:
  - id: read-invoices
    agent: assistant
    action: find_invoice
    resource: "invoice/*"
  - id: small-credits
    agent: assistant
    action: issue_credit
    resource: "invoice/*"
    max_amount: 50
    budget: {amount: 200, per: 24h}
    when:
      - {argument: currency, one_of: [EUR, USD]}

# Not even a reviewer can release what a denial covers.
denials:
  - id: disputed-invoices
    action: issue_credit
    resource: "invoice/disputed-*"

# Without these lists, whoever may write to the topic is trusted.
# reviewers: [first-reviewer, second-reviewer]
# operators: {on-call: {keys: ["ed25519:..."]}}

# The share of proposals drawn for a label. The gate learns whom to trust from these.
audit_rate: 0.05
# Keep the seed from agents, or they can tell which proposals will be audited.
audit_seed: "AUDIT_SEED"

# To try the gate beside a live system: it writes receipts, and routes nothing.
# shadow: true
