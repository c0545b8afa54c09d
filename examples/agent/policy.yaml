# A quiz agent with nobody behind it: it may answer, look it up, calculate, or say that it does not know.
version: 1
consequences: {wrong-answer: 10}
routes:
  retrieve: {cost: 0.5}
  verify: {cost: 0.2}
  declined: {cost: 3}
families:
  capitals: &facts {consequence: wrong-answer, repairs: {uncertain: search}}
  languages: *facts
  continents: *facts
  sums: {consequence: wrong-answer, repairs: {uncertain: calculate}}
agents:
  quiz: {}
max_rounds: 1
# The answer key is free, so every case gets a label.
audit_rate: 1
# Until it has seen searches work, the gate declines instead. At the default of 2%, 150 questions show it too few.
learning: {exploration: {rate: 0.25}}
