# Each test starts on a gate that has learned nothing and spent nothing.
tests:
  - name: a granted look-up is released
    proposal:
      agent: assistant
      family: faq
      confidence: 0.9
      action: {name: find_invoice, resource: invoice/204}
    expect: answer

  - name: confidence is no permission
    proposal:
      agent: assistant
      family: faq
      confidence: 0.99
      action: {name: issue_credit, resource: invoice/204, amount: 900, arguments: {currency: EUR}}
    expect: {route: human, reason: no_grant}

  - name: a disputed invoice gets no credit
    proposal:
      agent: assistant
      action: {name: issue_credit, resource: invoice/disputed-7, amount: 5, arguments: {currency: EUR}}
    expect: {route: declined, reason: denied}

  - name: small credits add up, and the budget comes back
    steps:
      - proposal: &credit
          agent: assistant
          family: faq
          confidence: 0.95
          action: {name: issue_credit, resource: invoice/204, amount: 50, arguments: {currency: EUR}}
        times: 4
        expect: answer
      - {proposal: *credit, expect: {route: human, reason: budget_exceeded}}
      - {proposal: *credit, after: 25h, expect: answer}

  - name: erasing a customer needs people
    proposal:
      agent: assistant
      confidence: 1
      action: {name: erase_customer, resource: customer/9}
    expect: {route: human, reason: irreversible}
