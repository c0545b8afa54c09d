# A shop's assistant: it answers questions, tracks parcels and hands out small vouchers.
version: 1

# What one wrong release costs. The routes' costs are in the same unit.
consequences: {low: 1, medium: 6, high: 25}

routes:
  retrieve: {cost: 0.15, timeout: 1m}
  verify: {cost: 0.5, timeout: 5m}
  human: {cost: 1.5, error: 0.01, timeout: 8h}

families:
  opening-hours: {consequence: low}
  delivery: {consequence: low}
  warranty: {consequence: medium}
  product-safety: {consequence: high}

agents:
  shop-assistant: {}

actions:
  track_parcel: {consequence: low}
  issue_voucher: {consequence: low}
  delete_customer: {consequence: high, irreversible: true, approvals: 2}

grants:
  - {id: tracking, agent: shop-assistant, action: track_parcel, resource: "parcel/*"}
  - id: small-vouchers
    agent: shop-assistant
    action: issue_voucher
    resource: "customer/*"
    max_amount: 25
    budget: {amount: 500, per: 24h}

denials:
  - {id: no-staff-vouchers, action: issue_voucher, resource: "customer/staff-*"}

audit_rate: 0.05
