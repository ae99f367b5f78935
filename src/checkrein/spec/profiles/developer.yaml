flow:
  tracing: report
  intent: report
  trifecta: report
  publishing: report
  secrets: report
unpriced_models: report
content:
  injection: {action: log}
  secrets: {action: allow}
