"""Numerics that estimators and checks share. They word nothing, and decide no verdict."""
