"""Cloning of discrete actions, and by a table or a memory: whatever has no route but cloning."""
