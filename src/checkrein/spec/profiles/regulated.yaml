extends: [high_assurance.yaml]
approvals:
  from_risk: medium
require:
  tenant: true
