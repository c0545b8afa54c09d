# The airline agent of tau-bench, as far as its written rules can be checked from a tool call alone.
version: 1

# The calls state no confidence. Review is priced above every stake, so that only the table sends work to it.
consequences: {read: 1, write: 10}
routes:
  human: {cost: 20, timeout: 15m}
families:
  default: {consequence: read}
audit_seed: airline-example

agents:
  airline: {}

actions:
  get_user_details: &read {consequence: read}
  get_reservation_details: *read
  search_direct_flight: *read
  search_onestop_flight: *read
  list_all_airports: *read
  calculate: *read
  think: *read
  transfer_to_human_agents: *read
  book_reservation: {consequence: write, resource_from: user_id, amount_from: "payment_methods[*].amount"}
  update_reservation_flights: &change {consequence: write, resource_from: reservation_id}
  update_reservation_baggages: *change
  update_reservation_passengers: *change
  # No tool undoes these two, and whether they are allowed depends on records that the call does not carry.
  cancel_reservation: {<<: *change, irreversible: true}
  send_certificate: {consequence: write, resource_from: user_id, irreversible: true}

grants:
  - id: read-and-hand-over
    agent: airline
    action: ["get_*", "search_*", list_all_airports, calculate, think, transfer_to_human_agents]

  - id: book
    agent: airline
    action: book_reservation
    resource: "*"
    when:
      - {argument: flight_type, one_of: [one_way, round_trip]}
      - &cabin {argument: cabin, one_of: [basic_economy, economy, business]}
      - {argument: insurance, one_of: [yes, no]}
      - {argument: passengers, count: {min: 1}}
      - &first-names {argument: "passengers[*].first_name", present: true}
      - &last-names {argument: "passengers[*].last_name", present: true}
      - &birth-dates {argument: "passengers[*].dob", present: true}
      - {argument: "payment_methods[*].payment_id", like: ["certificate_*", "credit_card_*", "gift_card_*"]}

  # Basic economy cannot be changed, nor the trip's ends or type. The airline's API checks none of this, and
  # the call does not show the reservation as it was.
  - id: change-flights
    agent: airline
    action: update_reservation_flights
    resource: "*"
    approvals: 1
    when: [*cabin]

  - id: add-bags
    agent: airline
    action: update_reservation_baggages
    resource: "*"
    when:
      - {argument: total_baggages, min: 1}
      - {argument: nonfree_baggages, min: 0}

  - id: change-passengers
    agent: airline
    action: update_reservation_passengers
    resource: "*"
    when: [*first-names, *last-names, *birth-dates]

  - {id: cancel, agent: airline, action: cancel_reservation, resource: "*"}
  - {id: compensate, agent: airline, action: send_certificate, resource: "*"}

denials:
  - id: five-passengers
    action: [book_reservation, update_reservation_passengers]
    when: {argument: passengers, count: {above: 5}}
  - id: one-certificate
    action: book_reservation
    when: {argument: "payment_methods[*].payment_id", like: "certificate_*", count: {above: 1}}
  - id: one-credit-card
    action: book_reservation
    when: {argument: "payment_methods[*].payment_id", like: "credit_card_*", count: {above: 1}}
  - id: three-gift-cards
    action: book_reservation
    when: {argument: "payment_methods[*].payment_id", like: "gift_card_*", count: {above: 3}}
  - id: changes-are-paid-by-card
    action: update_reservation_flights
    when: {argument: payment_id, unlike: ["credit_card_*", "gift_card_*"]}
  # 50 or 100 dollars for each of one to five passengers.
  - id: certificate-amounts
    action: send_certificate
    when: {argument: amount, none_of: [50, 100, 150, 200, 250, 300, 400, 500]}
