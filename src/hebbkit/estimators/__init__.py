"""scikit-learn estimators. Each composes a `Scaler`, a solver and a stopping criterion."""
