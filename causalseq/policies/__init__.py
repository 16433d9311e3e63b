"""Policy classes, the policies fitted within them, and their storage."""
