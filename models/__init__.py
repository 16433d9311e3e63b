"""Worked structural causal models. Each file defines `model`, a function that builds one."""
