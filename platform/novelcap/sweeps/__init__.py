"""Hyperparameter sweeps: their plan, their Optuna study and their trials."""
