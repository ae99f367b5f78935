version: 1
tools:
  read_chart:
    effect: read
    trusted: true
    data_class: health
  read_invoice:
    effect: read
    trusted: true
    data_class: billing
policy:
  files: [policy.dl]
  facts:
    tenant_model:
      - [north_clinic, on_site]
      - [north_clinic, hosted]
      - [south_clinic, on_site]
    tenant_host:
      - [north_clinic, api.north.example]
      - [south_clinic, api.south.example]
    sensitive: [health, billing]
    may_see:
      - [on_site, health]
      - [on_site, billing]
      - [hosted, billing]
