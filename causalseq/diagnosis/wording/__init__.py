"""Every sentence of a diagnosis. Nothing here decides anything.

`details` names each check, `objections` says why a failed one decides the verdict and what to do,
and `remarks` words the notes. `composition` joins them into a `Diagnosis`.
"""
