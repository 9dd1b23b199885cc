"""Model files, pickles and checkpoints."""
