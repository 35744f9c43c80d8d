"""Whole commands, timed beside their baselines in one run. See docs/performance.md."""
