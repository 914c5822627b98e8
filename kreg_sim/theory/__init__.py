"""What mathematics says of an estimator's error, with no simulation. docs/theory.md derives it."""
