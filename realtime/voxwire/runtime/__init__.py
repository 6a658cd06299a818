"""Starts a model with its engine and voices, and watches over them."""
