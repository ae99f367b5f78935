version: 1
agents:
  desk:
    users: public
    tools: [list_orders, get_order, cancel_order]
tools:
  list_orders:
    effect: read
    owner: {argument: customer}
    returns:
      id: {kind: order_id, written_by: system}
  get_order:
    effect: read
    owner: {field: customer}
    targets: {id: order_id}
  cancel_order:
    effect: destroy
    intent: [delete]
    targets: {id: order_id}
