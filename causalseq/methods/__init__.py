"""The methods, each in a file of its name and beside its equations.

`method` says what one is, and `estimate` what it returns. `offline` is the base of those that
deconfound continuous actions. The folders hold machinery that several share.
"""
