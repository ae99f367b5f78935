extends: [high_assurance.yaml]
approvals:
  from_risk: medium
  second_person: true
require:
  tenant: true
answers:
  require: citations
workflows:
  purge_on_end: true
