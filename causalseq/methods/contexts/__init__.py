"""The latent-context model behind `Deconfounded`: its parts, its search and its checks."""
