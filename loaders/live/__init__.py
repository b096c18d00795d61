"""Live smolagents agents: reading, saving, recording and restoring them."""
