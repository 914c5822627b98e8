"""What the estimators and localreg share: reading a user's data, and a smoother bound to them."""
