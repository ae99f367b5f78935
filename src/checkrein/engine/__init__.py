"""The reference monitor. Every action takes one path:

    translate → prepare → decide → wait for hooks, judges or a person, outside the lock
              → one transaction: decide again, reserve, audit → execute → release

Read `state`, `decide`, `admit`, `permit` and `release`, in that order. Entry points use only `checkrein.Run`.
"""
