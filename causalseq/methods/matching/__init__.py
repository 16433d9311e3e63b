"""Online moment matching under replayed noise: the second half of `HybridIV`."""
