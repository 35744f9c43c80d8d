"""What pretraining asks: masked codes, and swapped codes or visits."""
