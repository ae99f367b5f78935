"""Tools for an operator that read a guard or a log. They decide nothing themselves."""
