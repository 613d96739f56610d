"""Training and validating k-fold BDTs. XGBoost loads only when one is trained or evaluated."""
