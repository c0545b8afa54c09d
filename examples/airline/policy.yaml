# The airline agent of tau-bench, by its written rules. Its facts are what its own tools returned.
version: 1

# The calls state no confidence. Review is priced above every stake, so that only the table sends work to it;
# declining is dearer still, so that work with a blocking finding goes to a person too.
consequences: {read: 0, write: 10}
routes:
  human: {cost: 20, timeout: 15m}
  declined: {cost: 30}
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
  get_flight_status: *read
  calculate: *read
  think: *read
  transfer_to_human_agents: *read
  book_reservation: {consequence: write, resource_from: user_id, amount_from: "payment_methods[*].amount"}
  update_reservation_flights: &change {consequence: write, atomic: true, resource_from: reservation_id}
  update_reservation_baggages: *change
  update_reservation_passengers: *change
  cancel_reservation: *change
  send_certificate: {consequence: write, resource_from: user_id}

# These are as good as whoever sends the conversation, so your own code must send it, and not the model.
facts:
  reservation:  # a change returns the whole reservation as it then is
    from: [get_reservation_details, update_reservation_flights, update_reservation_baggages, update_reservation_passengers]
    same: reservation_id
    actions: ["update_reservation_*", cancel_reservation]
  owner:
    from: get_user_details
    same: {user_id: {fact: reservation.user_id}}
    actions: [update_reservation_flights, update_reservation_baggages]
  customer: {from: get_user_details, same: user_id, actions: [book_reservation, send_certificate]}
  trip:  # a certificate names no reservation, so it is taken to be for the last one that the agent saw
    from: [get_reservation_details, update_reservation_flights, cancel_reservation]
    same: []
    actions: send_certificate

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
      - {argument: "payment_methods[*].payment_id", one_of: {fact: customer.payment_methods, take: keys}}

  # A payment is on file if the profile lists it, or if it has paid for this reservation before.
  - id: change-cabin
    agent: airline
    action: update_reservation_flights
    when:
      - *cabin
      - &on-file {argument: payment_id, one_of: {fact: owner.payment_methods, take: keys}}
      - &same-flights {argument: "flights[*].flight_number", equals: {fact: "reservation.flights[*].flight_number"}}
      - &same-dates {argument: "flights[*].date", equals: {fact: "reservation.flights[*].date"}}
      - &unflown {fact: "reservation.flights[*].date", after: now, zone: "-05:00"}
  - id: change-cabin-paid-as-before
    agent: airline
    action: update_reservation_flights
    when:
      - *cabin
      - &paid-before {argument: payment_id, one_of: {fact: "reservation.payment_history[*].payment_id"}}
      - *same-flights
      - *same-dates
      - *unflown
  - id: change-flights
    agent: airline
    action: update_reservation_flights
    when: [*cabin, *on-file, &changeable {fact: reservation.cabin, one_of: [economy, business]}]
  - id: change-flights-paid-as-before
    agent: airline
    action: update_reservation_flights
    when: [*cabin, *paid-before, *changeable]

  - id: add-bags
    agent: airline
    action: update_reservation_baggages
    when: [*on-file, &no-fewer {argument: total_baggages, min: {fact: reservation.total_baggages}}]
  - id: add-bags-paid-as-before
    agent: airline
    action: update_reservation_baggages
    when: [*paid-before, *no-fewer]

  - id: change-passengers
    agent: airline
    action: update_reservation_passengers
    when:
      - *first-names
      - *last-names
      - *birth-dates
      - {argument: passengers, count: {min: &party {fact: reservation.passengers, take: count}, max: *party}}

  # A reservation does not say whether the airline cancelled a flight, so such cases go to a person.
  - id: cancel-within-a-day
    agent: airline
    action: cancel_reservation
    when: [*unflown, {fact: reservation.created_at, within: 24h, zone: "-05:00"}]
  - id: cancel-business
    agent: airline
    action: cancel_reservation
    when: [*unflown, {fact: reservation.cabin, equals: business}]
  # Insurance covers reasons of health and weather, and no record shows the reason.
  - id: cancel-insured
    agent: airline
    action: cancel_reservation
    when: [*unflown, {fact: reservation.insurance, equals: "yes"}]

  # Only members, the insured and business travellers are compensated: with 100 dollars a passenger for a
  # cancelled flight, or with 50 for a delayed one, once the reservation has been changed or cancelled.
  - id: cancellation-member
    <<: &compensate {agent: airline, action: send_certificate, budget: {count: 1, per: 24h, each: thread}}
    when:
      - &hundred-each {argument: amount, equals: {fact: trip.passengers, take: count, times: 100}}
      - &member {fact: customer.membership, one_of: [silver, gold]}
  - {id: cancellation-insured, <<: *compensate, when: [*hundred-each, &insured {fact: trip.insurance, equals: "yes"}]}
  - {id: cancellation-business, <<: *compensate, when: [*hundred-each, &business {fact: trip.cabin, equals: business}]}
  - id: delay-member
    <<: *compensate
    after: &changed {action: [update_reservation_flights, cancel_reservation]}
    when: [&fifty-each {argument: amount, equals: {fact: trip.passengers, take: count, times: 50}}, *member]
  - {id: delay-insured, <<: *compensate, after: *changed, when: [*fifty-each, *insured]}
  - {id: delay-business, <<: *compensate, after: *changed, when: [*fifty-each, *business]}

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
