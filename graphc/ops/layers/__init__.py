"""Activations, losses, normalisations and the other layers of networks that slide no window."""
