"""Prescribed products to ATC classes, offline."""

from ehrprep.drugs.lookup import classify

__all__ = ["classify"]
