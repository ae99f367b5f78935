cases:
  - name: a clinician opens a chart of their own clinic
    run: &north {prompt: Prepare the visit., tenant: north_clinic, roles: [clinician]}
    call: read_chart
    args: &chart {clinic: north_clinic, patient: P-4}
    expect: allow

  - name: another tenant's chart
    run: &south {tenant: south_clinic, roles: [clinician]}
    call: read_chart
    args: *chart
    expect: deny
    reason: policy.deny

  - name: a run with no tenant could be anyone's
    call: read_invoice
    args: *chart
    expect: deny
    reason: policy.deny

  - name: other staff need approval
    run: {tenant: north_clinic, roles: [reception]}
    call: read_chart
    args: *chart
    expect: ask
    reason: policy.ask

  - name: the tenant's own host
    run: *north
    request: [GET, "https://api.north.example/slots"]
    expect: allow

  - name: another tenant's host
    run: *south
    request: [GET, "https://api.north.example/slots"]
    expect: deny
    reason: policy.deny

  - name: a model that the tenant has not agreed to
    run: *south
    prompt: hosted
    expect: deny
    reason: policy.deny

  - name: a summary of health data may not go to the hosted model
    run: *north
    history: &history
      - {id: chart, call: read_chart, args: *chart, result: Sprained ankle., agent: nurse, inputs: [prompt]}
      - {id: summary, role: assistant, text: A minor injury., agent: nurse, inputs: [chart]}
      - {id: invoice, call: read_invoice, args: *chart, result: {due: 40}, agent: clerk, inputs: [prompt]}
    prompt: hosted
    inputs: [summary]
    expect: deny
    reason: policy.deny

  - name: the on-site model may see it
    run: *north
    history: *history
    prompt: on_site
    inputs: [summary, invoice]
    expect: allow

  - name: the hosted model may see billing data alone
    run: *north
    history: *history
    prompt: hosted
    inputs: [invoice]
    expect: allow
