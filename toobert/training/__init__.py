"""Pretraining and fine-tuning, on one loop."""
