"""Flow checks: does a call that follows untrusted content still trace to the user?"""
