version: 1
consequences: {low: 1, medium: 6, high: 25}
unit: EUR
routes:
  retrieve: {cost: 0.15, timeout: 1m}
  verify: {cost: 0.5, timeout: 5m}
  human: {cost: 1.5, error: 0.01, timeout: 8h}
families:
  opening-hours: {consequence: low}
  warranty: {consequence: medium}
  product-safety: {consequence: high, repairs: {uncertain: [solve]}}
  vouchers: {consequence: low}
agents:
  shop-assistant: {max_error: 0.05}
actions:
  issue_voucher: {consequence: low}
grants:
  - {id: small-vouchers, agent: shop-assistant, action: issue_voucher, resource: "customer/*", max_amount: 25}
denials:
  - {id: no-staff-vouchers, action: issue_voucher, resource: "customer/staff-*"}
audit_rate: 0.05
max_rounds: 1
