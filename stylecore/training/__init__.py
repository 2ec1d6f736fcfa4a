"""The trainer, and the pieces that methods build their steps from."""
