"""Learns a spec from traffic: finds what stops each call, and changes the spec as the operator answers."""
