"""`Fit`: built from an estimate in `building`, and from there described, drawn upon and saved."""
