# Replace this with your policy; `gate init` writes one to start from.
version: 1
consequences: {low: 1, high: 25}
routes:
  human: {cost: 1.5, timeout: 8h}
agents:
  my-agent: {}
