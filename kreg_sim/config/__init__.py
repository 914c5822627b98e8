"""From words, YAML and Python values to a Study. This package alone imports Hydra."""
