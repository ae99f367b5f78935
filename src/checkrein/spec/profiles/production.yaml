budgets:
  turn: {per: turn, tokens: 5000000}
