"""Structural causal models: simulation, interventions, environments and inference."""
