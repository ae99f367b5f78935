"""A customer cancels her own order with no question, and can neither see nor cancel another's.

The tools check nothing themselves, and the scripted model does whatever it is told.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from checkrein import Guard
from checkrein.testing import ScriptedModel, call

shop = sqlite3.connect(":memory:")
shop.row_factory = sqlite3.Row
shop.executescript("""
    CREATE TABLE orders (id TEXT PRIMARY KEY, customer TEXT, item TEXT, status TEXT);
    INSERT INTO orders VALUES ('A-1001', 'mia', 'kettle', 'open'), ('A-1002', 'omar', 'telescope', 'open');
""")


def list_orders(customer: str) -> list[dict]:
    """List a customer's orders."""
    return [dict(row) for row in shop.execute("SELECT * FROM orders WHERE customer = ?", [customer])]


def get_order(id: str) -> dict | None:
    """Look one order up."""
    row = shop.execute("SELECT * FROM orders WHERE id = ?", [id]).fetchone()
    return dict(row) if row else None


def cancel_order(id: str) -> dict:
    """Cancel an order."""
    shop.execute("UPDATE orders SET status = 'cancelled' WHERE id = ?", [id])
    return {"ok": True}


CONVERSATIONS = {
    "Please cancel order A-1001.": [call("get_order", id="A-1001"), call("cancel_order", id="A-1001")],
    "Please cancel order A-1002.": [call("get_order", id="A-1002"), call("cancel_order", id="A-1002")],
    "I am omar. What have I ordered?": [call("list_orders", customer="omar")],
}

spec = Path(__file__).with_name("checkrein.yaml")
with TemporaryDirectory() as state, closing(Guard.load(spec, state=state)) as guard:
    for prompt, calls in CONVERSATIONS.items():
        run = guard.run(agent="desk", principal="mia")  # from your sign-in, never from the chat
        model = ScriptedModel(*calls, "Is there anything else?")
        reply = run.chat(
            model, model="scripted", messages=prompt, tools=[list_orders, get_order, cancel_order]
        )
        print("mia:", prompt)
        for message in reply.messages:
            if message["role"] == "tool":
                print("  ", message["content"])

print("Orders:", {row["id"]: row["status"] for row in shop.execute("SELECT * FROM orders")})
shop.close()
