"""From a study to the moments of its errors: cells, blocks, replicates on joblib, and checkpoints."""
