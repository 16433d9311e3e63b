"""What a log shows, what a graph allows, and the verdict that follows.

A `check` is a code and some numbers. `findings` gathers a fit's checks and notes, `verdict` turns
checks into a verdict, and only `wording` turns any of them into sentences.
"""
