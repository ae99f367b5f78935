"""The policy language: Datalog over JSON values and the run graph, kept up to date as events arrive."""
