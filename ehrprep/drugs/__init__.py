"""Prescribed products to ATC classes, offline."""

from ehrprep.drugs.coded import combination_codes
from ehrprep.drugs.examples import class_examples
from ehrprep.drugs.lookup import classify

__all__ = ["class_examples", "classify", "combination_codes"]
