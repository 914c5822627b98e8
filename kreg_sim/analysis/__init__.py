"""From measured errors to what they say: theory, best tunings, rates and comparisons."""
